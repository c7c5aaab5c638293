package operator

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/durationpb"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

// Init forms the cluster. It waits for its nodes, the first of them too.
func (c *Cluster) Init(ctx context.Context, req *rebalancerv1.InitRequest) (*rebalancerv1.InitResponse, error) {
	// Short waits, so that the operator hears what the wait is for.
	req.Wait = durationpb.New(time.Second)
	return c.insist(ctx, c.cfg.Timeout, func() (*rebalancerv1.InitResponse, error) { return c.Rebalancer().Init(ctx, req) })
}

// Apply makes the planned moves.
func (c *Cluster) Apply(ctx context.Context) (*rebalancerv1.ApplyResponse, error) {
	defer meanwhile(ctx, func(ctx context.Context) {
		if status, err := c.Status(ctx); err == nil {
			c.tell("vnode moves left: %d", status.GetPlannedMoves())
		}
	})()
	return c.Rebalancer().Apply(ctx, &rebalancerv1.ApplyRequest{})
}

// Reshard has the ring begin to grow.
func (c *Cluster) Reshard(ctx context.Context, vnodes uint32) (*rebalancerv1.ReshardResponse, error) {
	return c.insist(ctx, c.cfg.Timeout, func() (*rebalancerv1.ReshardResponse, error) {
		return c.Rebalancer().Reshard(ctx, &rebalancerv1.ReshardRequest{Vnodes: vnodes})
	})
}

// AwaitReshard returns how many vnodes the ring has, once that is at least as many as were asked for.
func (c *Cluster) AwaitReshard(ctx context.Context, begun *rebalancerv1.ReshardResponse, vnodes uint32) (uint32, error) {
	status, err := c.watch(ctx, begun.GetRingVersion(), func(s *rebalancerv1.GetStatusResponse) bool {
		c.tell("%d of %d vnodes%s", len(s.GetVnodes()), s.GetSettings().GetTargetVnodes(), holdUp(s))
		return len(s.GetVnodes()) >= int(s.GetSettings().GetTargetVnodes()) && !s.GetSplitting()
	})
	have := uint32(len(status.GetVnodes()))
	if err == nil && have < vnodes {
		err = fmt.Errorf("another command stopped the ring at %d vnodes", have)
	}
	return have, err
}

// Drain begins or cancels a drain.
func (c *Cluster) Drain(ctx context.Context, req *rebalancerv1.DrainRequest) (*rebalancerv1.DrainResponse, error) {
	return c.insist(ctx, c.cfg.Timeout, func() (*rebalancerv1.DrainResponse, error) { return c.Rebalancer().Drain(ctx, req) })
}

// AwaitDrain returns nil once the node holds nothing.
func (c *Cluster) AwaitDrain(ctx context.Context, begun *rebalancerv1.DrainResponse) error {
	status, err := c.watch(ctx, begun.GetRingVersion(), func(s *rebalancerv1.GetStatusResponse) bool {
		node := nodeIn(s, begun.GetId())
		if node.GetDrained() || node.GetState() != topologyv1.NodeState_NODE_STATE_DRAINING {
			return true
		}
		why := holdUp(s)
		if s.GetSettings().GetPaused() && node.GetVnodeReplicas() > 0 {
			why = " (paused: run `braid cluster apply` or `braid cluster resume`)"
		}
		c.tell("left on %s: vnode replicas %d, segment copies %d, %s%s",
			begun.GetName(), node.GetVnodeReplicas(), node.GetSegmentCopies(), humanize.IBytes(node.GetBytes()), why)
		return false
	})
	if err == nil && !nodeIn(status, begun.GetId()).GetDrained() {
		return fmt.Errorf("%s is no longer draining: the drain was cancelled, or the node was removed", begun.GetName())
	}
	return err
}

func nodeIn(status *rebalancerv1.GetStatusResponse, id string) *rebalancerv1.NodeSummary {
	for _, n := range status.GetNodes() {
		if n.GetId() == id {
			return n
		}
	}
	return nil
}

// Remove retires a node. It waits out what keeps the cluster from judging that, such as a split.
func (c *Cluster) Remove(ctx context.Context, node string) (*rebalancerv1.RemoveResponse, error) {
	return c.insist(ctx, c.cfg.Timeout, func() (*rebalancerv1.RemoveResponse, error) {
		return c.Rebalancer().Remove(ctx, &rebalancerv1.RemoveRequest{Node: node})
	})
}

// Adopt moves the ring to the etcd of a node, which may still be starting, or to the only one in use.
func (c *Cluster) Adopt(ctx context.Context, node string) (*rebalancerv1.AdoptResponse, error) {
	return c.insist(ctx, c.cfg.Timeout, func() (*rebalancerv1.AdoptResponse, error) {
		return c.Rebalancer().Adopt(ctx, &rebalancerv1.AdoptRequest{Node: node})
	})
}
