package rebalancer

import (
	"context"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// enrol records new storage nodes and changed attributes in the ring, which remembers them for
// when the node is down.
func (t *tenure) enrol(ctx context.Context, picture *survey.Survey) error {
	var changed []ring.Node
	for _, n := range picture.Nodes {
		if known, _ := t.ring.Node(n.ID); n.Up && !known.Equal(n.Node) {
			changed = append(changed, n.Node)
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.WithNodes(changed...) })
}

// mark publishes a new state for some nodes.
func (t *tenure) mark(ctx context.Context, state ring.NodeState, nodes ...rebalance.Node) error {
	var marked []ring.Node
	for _, n := range nodes {
		if n.State != state {
			n.State = state
			marked = append(marked, n.Node)
		}
	}
	if len(marked) == 0 {
		return nil
	}
	if err := t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.WithNodes(marked...) }); err != nil {
		return err
	}
	for _, n := range marked {
		t.log.InfoContext(ctx, "a node has a new state", "node", n.ID, "name", n.Name, "state", state.String())
	}
	return nil
}

// findNode looks a storage node up by id or name. A name means a removed node only if no other
// has it.
func findNode(picture *survey.Survey, handle string) (rebalance.Node, error) {
	var current, removed []rebalance.Node
	for _, n := range picture.Nodes {
		switch {
		case n.ID == handle:
			return n, nil
		case n.Name == handle && n.State == ring.Removed:
			removed = append(removed, n)
		case n.Name == handle:
			current = append(current, n)
		}
	}
	switch {
	case len(current) == 1:
		return current[0], nil
	case len(current) > 1:
		var ids []string
		for _, n := range current {
			ids = append(ids, n.ID)
		}
		return rebalance.Node{}, connect.Errorf(connect.CodeInvalidArgument,
			"several nodes are named %q: give one of the ids %s", handle, strings.Join(ids, ", "))
	case len(removed) > 0:
		return removed[0], nil
	}
	return rebalance.Node{}, connect.Errorf(connect.CodeNotFound,
		"no storage node has the name or id %q: `braid cluster status` lists them", handle)
}
