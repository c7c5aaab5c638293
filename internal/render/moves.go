package render

import (
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
)

const nothingToMove = "Every vnode is where it belongs."

// Plan lists what is to move, and says who will do it.
func (t *Table) Plan(plan *rebalancerv1.PlanResponse) {
	t.moves(plan.GetNodeNames(), "Moves", plan.GetMoves())
	t.moves(plan.GetNodeNames(), "Blocked", plan.GetBlocked())
	t.transfers(plan.GetNodeNames(), "Leadership to hand over", plan.GetTransfers())
	switch ready := len(plan.GetMoves()) + len(plan.GetTransfers()); {
	case ready > 0 && plan.GetPaused():
		t.Line("Automatic moves are paused. Run `braid cluster apply`, or `braid cluster resume`.")
	case ready > 0:
		t.Line("This will be done automatically. To do it now, run `braid cluster apply`.")
	case len(plan.GetBlocked()) == 0:
		t.Line(nothingToMove)
	}
}

// Applied lists what has moved, and what has not.
func (t *Table) Applied(res *rebalancerv1.ApplyResponse) {
	t.moves(res.GetNodeNames(), "Applied", res.GetApplied())
	t.transfers(res.GetNodeNames(), "Leadership handed over", res.GetTransferred())
	t.moves(res.GetNodeNames(), "Not applied", res.GetRemaining())
	if len(res.GetRemaining()) == 0 {
		t.Line(nothingToMove)
	}
}

func (t *Table) moves(names map[string]string, title string, moves []*rebalancerv1.Move) {
	if len(moves) == 0 {
		return
	}
	t.Line("%s:", title)
	t.Row("", "VNODE", "ADD", "REMOVE", "WHY")
	for _, m := range moves {
		t.Row("", m.GetVnode(), nodeList(names, m.GetAdd()...), nodeList(names, m.GetRemove()...), m.GetReason())
	}
}

func (t *Table) transfers(names map[string]string, title string, transfers []*rebalancerv1.Transfer) {
	if len(transfers) == 0 {
		return
	}
	t.Line("%s:", title)
	t.Row("", "VNODE", "FROM", "TO")
	for _, tr := range transfers {
		t.Row("", tr.GetVnode(), nodeList(names, tr.GetFrom()), nodeList(names, tr.GetTo()))
	}
}
