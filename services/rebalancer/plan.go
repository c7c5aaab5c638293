package rebalancer

import (
	"context"
	"fmt"
	"slices"
	"time"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/services/rebalancer/survey"
)

const (
	// movesPerRound keeps a round short, because an operator's command waits for it.
	movesPerRound = 8
	// A move or split that failed waits this long, so that the others get their turn.
	failureDelay = 5 * time.Second
)

// Plan implements RebalancerService. It needs no lease.
func (s *Service) Plan(ctx context.Context, _ *rebalancerv1.PlanRequest) (*rebalancerv1.PlanResponse, error) {
	current, err := s.formedRing()
	if err != nil {
		return nil, err
	}
	picture := survey.Take(ctx, s.dir, current)
	plan := picture.Plan()
	return &rebalancerv1.PlanResponse{
		Moves: movesProto(plan.Changes), Blocked: movesProto(plan.Blocked), Transfers: transfersProto(plan.Transfers),
		Paused: current.Settings().Paused, NodeNames: picture.Names(),
	}, nil
}

// Apply implements RebalancerService.
func (s *Service) Apply(ctx context.Context, req *rebalancerv1.ApplyRequest) (*rebalancerv1.ApplyResponse, error) {
	return s.onWriter(ctx, req, (*tenure).apply, client.Apply)
}

func (t *tenure) apply(ctx context.Context, _ *rebalancerv1.ApplyRequest) (*rebalancerv1.ApplyResponse, error) {
	picture := survey.Take(ctx, t.dir, t.ring)
	if err := t.enrol(ctx, picture); err != nil {
		return nil, err
	}
	plan := picture.Plan()
	applied, err := t.move(ctx, picture, plan.Changes)
	res := &rebalancerv1.ApplyResponse{
		Applied:   movesProto(applied),
		Remaining: movesProto(slices.Concat(plan.Changes[len(applied):], plan.Blocked)),
		NodeNames: picture.Names(),
	}
	if err == nil {
		var transferred []rebalance.Transfer
		transferred, err = t.transfer(ctx, survey.Take(ctx, t.dir, t.ring).Plan().Transfers)
		res.Transferred = transfersProto(transferred)
	}
	if err != nil {
		res.Failure = explain(err)
	}
	return res, nil
}

// rebalance makes the repairs that are planned, and whatever else has been planned for long enough
// that it is no passing fault.
func (t *tenure) rebalance(ctx context.Context, picture *survey.Survey) error {
	plan := picture.Plan()
	t.metrics.planned.Record(ctx, int64(len(plan.Changes)+len(plan.Blocked)))

	now, earlier := time.Now(), t.due
	t.due = map[string]time.Time{}
	waiting := func(item any, delay time.Duration) bool {
		key := fmt.Sprint(item)
		due, ok := earlier[key]
		if !ok {
			due = now.Add(delay)
		}
		t.due[key] = due
		return now.Before(due)
	}
	changes := slices.DeleteFunc(plan.Changes, func(c rebalance.Change) bool {
		if c.Repair {
			return waiting(c, 0)
		}
		return waiting(c, t.cfg.SettleAfter)
	})
	transfers := slices.DeleteFunc(plan.Transfers, func(tr rebalance.Transfer) bool { return waiting(tr, t.cfg.SettleAfter) })
	if t.ring.Settings().Paused {
		return nil
	}

	changes = changes[:min(len(changes), movesPerRound)]
	if applied, err := t.move(ctx, picture, changes); err != nil {
		t.due[fmt.Sprint(changes[len(applied)])] = time.Now().Add(failureDelay)
		return err
	}
	transferred, err := t.transfer(ctx, transfers)
	if err != nil {
		t.due[fmt.Sprint(transfers[len(transferred)])] = time.Now().Add(t.cfg.SettleAfter)
	}
	return err
}

func movesProto(changes []rebalance.Change) []*rebalancerv1.Move {
	var moves []*rebalancerv1.Move
	for _, c := range changes {
		moves = append(moves, &rebalancerv1.Move{Vnode: c.Vnode, Add: c.Add, Remove: c.Remove, Reason: c.Reason})
	}
	return moves
}

func transfersProto(transfers []rebalance.Transfer) []*rebalancerv1.Transfer {
	var list []*rebalancerv1.Transfer
	for _, tr := range transfers {
		list = append(list, &rebalancerv1.Transfer{Vnode: tr.Vnode, From: tr.From, To: tr.To})
	}
	return list
}
