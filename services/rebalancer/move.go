package rebalancer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/services/rebalancer/survey"
)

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
