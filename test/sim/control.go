package sim

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/pkg/ring"
)

// Rebalancer is a client of RebalancerService, through Conn.
func (c *Cluster) Rebalancer() rebalancerv1connect.RebalancerServiceClient {
	return rebalancerv1connect.NewRebalancerServiceClient(c.Conn())
}

// Ring is the newest ring that any running node has.
func (c *Cluster) Ring() (newest ring.Topology) {
	for _, n := range c.Nodes() {
		if process := n.Process(); process != nil {
			own, _ := process.Directory().Ring()
			newest = ring.Merge(newest, own)
		}
	}
	return newest
}

// Join adds a node and starts it.
func (c *Cluster) Join() *Node {
	c.t.Helper()
	n := c.AddNode()
	require.NoError(c.t, n.Start())
	c.Eventually(n.Name+" is ready", func(context.Context) error { return n.Process().Ready() })
	return n
}

// Settle waits until the lease holder has nothing left to do: no move, transfer or split.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.Eventually("the rebalancer is done", func(ctx context.Context) error {
		current := c.Ring()
		if _, pending := current.Pending(); pending || len(current.Vnodes()) < current.Settings().TargetVnodes {
			return errors.New("the ring is growing")
		}
		plan, err := c.Rebalancer().Plan(ctx, &rebalancerv1.PlanRequest{})
		if len(plan.GetMoves())+len(plan.GetBlocked())+len(plan.GetTransfers()) > 0 {
			return fmt.Errorf("it plans %v", plan)
		}
		return err
	})
}

// Retire drains a node and removes it, as an operator would. The node goes on running.
func (c *Cluster) Retire(n *Node) {
	c.t.Helper()
	c.Notef("retire %s", n)
	c.Eventually(n.Name+" is draining", func(ctx context.Context) error {
		_, err := c.Rebalancer().Drain(ctx, &rebalancerv1.DrainRequest{Node: n.ID()})
		return err
	})
	c.Eventually(n.Name+" is removed", func(ctx context.Context) error {
		_, err := c.Rebalancer().Remove(ctx, &rebalancerv1.RemoveRequest{Node: n.ID()})
		return err
	})
}
