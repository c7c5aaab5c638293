package sim_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/node"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/test/sim"
	"github.com/braid/braid/test/workload"
)

func setPolicy(c *sim.Cluster, change *rebalancerv1.PolicyChange) {
	c.Eventually("the policy is set", func(ctx context.Context) error {
		_, err := c.Rebalancer().SetPolicy(ctx, &rebalancerv1.SetPolicyRequest{Vnodes: change, Topics: change})
		return err
	})
}

// awaitSegments waits until every segment of a topic is as it should be.
func awaitSegments(c *sim.Cluster, topic, what string, ok func(*logv1.Segment, map[*sim.Node]bool) bool) {
	c.Eventually("every segment "+what, func(context.Context) error {
		for _, segment := range c.Describe(topic).GetSegments() {
			on := map[*sim.Node]bool{}
			for _, n := range c.NodesOf(segment) {
				on[n] = true
			}
			if !ok(segment, on) {
				return fmt.Errorf("not %v", segment)
			}
		}
		return nil
	})
}

func TestAOneNodeClusterGrowsInPlaceToThreeReplicas(t *testing.T) {
	sim.Run(t, sim.Config{Nodes: 1, Vnodes: 2}, func(t *testing.T, c *sim.Cluster) {
		topic := busy(c, 1)[0]
		c.Produce(topic, 300)
		c.Join()
		c.Join()
		setPolicy(c, &rebalancerv1.PolicyChange{Replicas: new(uint32(3))})
		c.Converge()
		awaitSegments(c, topic, "has three replicas", func(_ *logv1.Segment, on map[*sim.Node]bool) bool { return len(on) == 3 })
		c.Converge()

		// The client was given only n1's address, and learns the others when it is next told of a segment.
		before := len(c.ReadAll(topic))
		require.GreaterOrEqual(t, before, 300)
		c.Node("n1").Crash()
		require.GreaterOrEqual(t, len(c.ReadAll(topic)), before)
		c.Verify()
	})
}

func TestABrokenRackPolicyShowsInStatusAndIsRepaired(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2}, func(t *testing.T, c *sim.Cluster) {
		topic := busy(c, 1)[0]
		c.Produce(topic, 300)
		setPolicy(c, &rebalancerv1.PolicyChange{MinDomains: new(uint32(2))})
		c.Eventually("the violation shows", func(context.Context) error {
			status := c.Status()
			return expect(status.GetHealth() == rebalancerv1.Health_HEALTH_DEGRADED && status.GetContents().GetMisplacedSegments() > 0, "it is %v", status)
		})
		_, err := c.Rebalancer().SetPolicy(t.Context(), &rebalancerv1.SetPolicyRequest{Topics: &rebalancerv1.PolicyChange{Hard: new(true)}})
		require.ErrorContains(t, err, "cannot be met")

		other := c.Join()
		setAttributes(c, other, map[string]string{"rack": "b"})
		c.Converge()
		for _, v := range c.Status().GetVnodes() {
			require.Contains(t, v.GetVoters(), other.ID())
		}
		awaitSegments(c, topic, "is in both racks", func(_ *logv1.Segment, on map[*sim.Node]bool) bool { return on[other] })
		c.Verify()
	})
}

func TestALiveNodeIsRemovedOnlyOnceItsDiskIsEmpty(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2}, func(t *testing.T, c *sim.Cluster) {
		c.Produce(busy(c, 2)[0], 300)
		leaver := c.Node("n2")
		require.NotEmpty(t, leaver.Disk.Files(sim.SegmentFiles))
		c.Join()
		c.Retire(leaver)
		require.Empty(t, leaver.Disk.Files(sim.SegmentFiles))
		c.Verify()
	})
}

func TestDamageOnARemovedNodeLeavesTheClusterHealthy(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		gone := s.followers[1]
		s.sealEverywhere()
		s.Join()
		gone.Kill()
		s.Retire(gone)
		s.Eventually("its copies are rebuilt", func(ctx context.Context) error { return workload.Healthy(ctx, s.Conn()) })

		require.Positive(t, damageFirstRecord(t, gone, sim.SegmentFiles))
		require.NoError(t, gone.Start())
		require.Positive(t, verifyNode(t, gone))
		time.Sleep(longEnough)
		require.NoError(t, workload.Healthy(t.Context(), s.Conn()))
	})
}

func TestADeadNodeIsReplacedWithNoOperator(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2, Tune: func(cfg *node.Config) { cfg.Rebalancer.ReplaceAfter = longEnough }}, func(t *testing.T, c *sim.Cluster) {
		topic := busy(c, 1)[0]
		c.Produce(topic, 300)
		dead, died := c.Node("n2"), time.Now()
		dead.Crash()
		c.Join()
		c.Eventually("it is removed", func(context.Context) error { return expect(c.Ring().State(dead.ID()) == ring.Removed, "not yet") })
		require.GreaterOrEqual(t, time.Since(died), longEnough)
		awaitSegments(c, topic, "has left it", func(_ *logv1.Segment, on map[*sim.Node]bool) bool { return len(on) == 3 && !on[dead] })
		c.Settle()
		c.Eventually("the ring has followed the last move", func(context.Context) error {
			return expect(slices.Equal(placedOn(c), []string{"n1", "n3", "n4"}), "it names %v", placedOn(c))
		})
		c.Verify()
	})
}

func TestANodeShortOfDiskShedsItsSealedSegments(t *testing.T) {
	sim.Run(t, sim.Config{}, func(_ *testing.T, c *sim.Cluster) {
		c.CreateTopic(stagedTopic, 1)
		c.Produce(stagedTopic, 300)
		full := c.Node("n2")
		full.Disk.SetFree(1 << 20)
		c.Eventually("it says so", func(context.Context) error {
			n, _ := c.Ring().Node(full.ID())
			return expect(n.Attributes[placement.DiskAttribute] == placement.DiskLow, "it has %v", n.Attributes)
		})
		c.Join()
		c.Produce(stagedTopic, 10)
		awaitSegments(c, stagedTopic, "that is sealed has left it", func(s *logv1.Segment, on map[*sim.Node]bool) bool {
			return s.GetState() != logv1.SegmentState_SEGMENT_STATE_SEALED || !on[full]
		})
		c.Verify()
	})
}
