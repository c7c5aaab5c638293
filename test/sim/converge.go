package sim

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/test/workload"
)

// Partition cuts every link between the nodes of a and those of b, both ways. Clients reach both.
func (c *Cluster) Partition(a, b []*Node) (mend func()) {
	each := func(apply func(from, to string)) {
		for _, x := range a {
			for _, y := range b {
				apply(x.Name, y.Name)
				apply(y.Name, x.Name)
			}
		}
	}
	c.Notef("part %v from %v", a, b)
	each(c.Net.Cut)
	return func() {
		c.Notef("join %v and %v", a, b)
		each(c.Net.Mend)
	}
}

// Heal ends every fault of the network, the disks and etcd, lifts every rule, and starts the
// nodes that are down. It repairs no damage.
func (c *Cluster) Heal() {
	c.t.Helper()
	c.Notef("heal everything")
	c.hooks.clear()
	c.Etcd.SetDown(false)
	c.Net.Heal()
	for _, n := range c.Nodes() {
		n.change(func() { n.paused, n.isolated = false, false })
		n.Disk.Heal()
		n.Disk.SetLatency(c.SyncLatency)
	}
	for _, n := range c.Nodes() {
		require.NoError(c.t, n.Start(), "start %s", n)
	}
}

// Converge heals the cluster, removes the nodes that were wiped, and demands that its status
// becomes healthy.
func (c *Cluster) Converge() {
	c.t.Helper()
	c.Heal()
	c.Eventually("the wiped nodes are removed", c.removeLost)
	c.Eventually("the cluster is healthy", func(ctx context.Context) error {
		if err := c.ready(ctx); err != nil {
			return err
		}
		return workload.Healthy(ctx, c.Conn())
	})
}

// Verify converges, stops the clients, and gives the checker a last read of every topic that they
// used and all copies of its segments. It fails if any client was shown an error.
func (c *Cluster) Verify() {
	c.t.Helper()
	c.Converge()
	assert.NoError(c.t, c.Load.Audit(c.t.Context(), Patience, func(id string) (*connect.Client, error) {
		if n := c.Node(id); n != nil {
			if process := n.Process(); process != nil {
				return process.Local(), nil
			}
		}
		return nil, fmt.Errorf("node %s is gone", id)
	}))
}

func (c *Cluster) removeLost(ctx context.Context) error {
	c.mu.Lock()
	lost := slices.Clone(c.lost)
	c.mu.Unlock()
	for _, id := range lost {
		if _, err := rebalancerv1connect.NewRebalancerServiceClient(c.Conn()).Remove(ctx, &rebalancerv1.RemoveRequest{Node: id}); err != nil {
			return err
		}
		c.mu.Lock()
		c.lost = slices.DeleteFunc(c.lost, func(other string) bool { return other == id })
		c.mu.Unlock()
	}
	return nil
}

func (c *Cluster) ready(context.Context) error {
	for _, n := range c.Nodes() {
		process := n.Process()
		if process == nil {
			return fmt.Errorf("%s is down: %w", n, n.Err())
		}
		if err := process.Ready(); err != nil {
			return fmt.Errorf("%s: %w", n, err)
		}
	}
	return nil
}
