package rebalancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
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
	return change(ctx, s, req, (*tenure).apply, client.Apply)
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

// move makes changes against the real groups, and returns those that it completed.
func (t *tenure) move(ctx context.Context, picture *survey.Survey, changes []rebalance.Change) (applied []rebalance.Change, err error) {
	if len(changes) == 0 {
		return nil, nil
	}
	ctx, end := t.span(ctx, "move")
	defer end(&err)
	m := mover{tenure: t, picture: picture, groups: map[uint32]rebalance.Group{}}
	for _, g := range picture.Groups {
		m.groups[g.Vnode] = g
	}
	applied, err = rebalance.ApplyPlan(ctx, changes, m.add, m.remove, func() bool { return t.holds(ctx) == nil })
	for _, c := range applied {
		t.log.InfoContext(ctx, "moved a vnode", "vnode", c.Vnode, "add", c.Add, "remove", c.Remove, "reason", c.Reason)
	}
	t.metrics.count(ctx, "move", len(applied))
	if failure, ok := errors.AsType[*rebalance.Failure](err); ok {
		failure.Node = picture.Name(failure.Node)
	}
	return applied, err
}

// mover holds the executor's two callbacks, and follows the groups as they change.
type mover struct {
	*tenure
	picture *survey.Survey
	groups  map[uint32]rebalance.Group
}

// add brings in a learner. One that replaces a voter is promoted by that voter's removal.
func (m mover) add(ctx context.Context, c rebalance.Change, node string) (err error) {
	ctx, end := m.span(ctx, "add", aboutVnode(c.Vnode))
	defer end(&err)
	// The node must know the ring, and with it the cluster, before it holds anything.
	m.offer(ctx, m.ring, []string{node})
	request := &replicationv1.AddReplicaRequest{Vnode: c.Vnode, Epoch: m.ring.Epoch().Proto(), Node: node, Promote: c.Counterpart(node) == ""}
	replicas := contacts(m.picture, m.groups[c.Vnode])
	if _, err := command(ctx, copyTimeout, replicas, func(ctx context.Context, via string) (*replicationv1.AddReplicaResponse, error) {
		return m.vnodesOn(via).AddReplica(ctx, request)
	}); err != nil {
		return err
	}
	return m.follow(ctx, c.Vnode, replicas)
}

func (m mover) remove(ctx context.Context, c rebalance.Change, node string) (err error) {
	ctx, end := m.span(ctx, "remove", aboutVnode(c.Vnode))
	defer end(&err)
	request := &replicationv1.RemoveReplicaRequest{Vnode: c.Vnode, Epoch: m.ring.Epoch().Proto(), Node: node, Successor: c.Counterpart(node)}
	// The leaver cannot answer once it has left.
	replicas := slices.DeleteFunc(contacts(m.picture, m.groups[c.Vnode]), func(id string) bool { return id == node })
	if _, err := command(ctx, copyTimeout, replicas, func(ctx context.Context, via string) (*replicationv1.RemoveReplicaResponse, error) {
		return m.vnodesOn(via).RemoveReplica(ctx, request)
	}); err != nil {
		return err
	}
	return m.follow(ctx, c.Vnode, replicas)
}

// follow reads a group's members after a step, and publishes them before the next.
func (m mover) follow(ctx context.Context, vnode uint32, replicas []string) error {
	g, err := m.raiseEpoch(ctx, m.ring.Epoch(), vnode, replicas)
	if err != nil {
		return err
	}
	m.groups[vnode] = g
	if err := m.place(ctx, g); err != nil {
		return err
	}
	// Callers that go by an old ring are set right by the replicas, so those must hear first.
	m.offer(ctx, m.ring, contacts(m.picture, g))
	return nil
}

// transfer hands over leaderships until one fails, and returns those that it completed.
func (t *tenure) transfer(ctx context.Context, transfers []rebalance.Transfer) ([]rebalance.Transfer, error) {
	for i, tr := range transfers {
		request := &replicationv1.TransferLeadershipRequest{Vnode: tr.Vnode, Epoch: t.ring.Epoch().Proto(), Node: tr.To}
		ctx, end := t.span(ctx, "transfer", aboutVnode(tr.Vnode))
		_, err := command(ctx, commandTimeout, []string{tr.From, tr.To}, func(ctx context.Context, via string) (*replicationv1.TransferLeadershipResponse, error) {
			return t.vnodesOn(via).TransferLeadership(ctx, request)
		})
		if end(&err); err != nil {
			return transfers[:i], fmt.Errorf("vnode %d: hand over leadership: %w", tr.Vnode, err)
		}
		t.metrics.count(ctx, "transfer", 1)
	}
	return transfers, nil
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
