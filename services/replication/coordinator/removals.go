package coordinator

import (
	"context"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
)

const removalsPerRound = 256

type removalsKey string

// deliverRemovals delivers removals. One is forgotten when its node confirms it, or is removed for good.
func (c *Coordinator) deliverRemovals() {
	byNode := map[string][]*replicationv1.Removal{}
	for _, removal := range c.Machine.Removals(removalsPerRound) {
		byNode[removal.GetNode()] = append(byNode[removal.GetNode()], removal)
	}
	for node, removals := range byNode {
		c.background(removalsKey(node), "delete copies", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, stepTimeout)
			defer cancel()
			_, err := c.copiesOn(node).Delete(ctx, &replicationv1.DeleteRequest{Removals: removals})
			if topology, _ := c.service.Directory.Ring(); err == nil || topology.State(node) == ring.Removed {
				_, err = c.propose(ctx, &replicationv1.Command{
					Change: &replicationv1.Command_ConfirmRemovals{ConfirmRemovals: &replicationv1.Removals{Removals: removals}},
				})
			}
			return err
		})
	}
}
