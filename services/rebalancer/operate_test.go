package rebalancer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer"
)

func (c *cluster) requireHealth(via string, health rebalancerv1.Health, command string) {
	c.t.Helper()
	status := c.status(via)
	require.Equal(c.t, health, status.GetHealth(), "%v", status.GetFindings())
	var commands []string
	for _, f := range status.GetFindings() {
		commands = append(commands, f.GetCommand())
	}
	require.Contains(c.t, commands, command)
}

func TestANewNodeIsUsedOnceThePlanHasSettled(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		for range 5 {
			c.start(nil, "d")
			synctest.Sleep(rebalancer.DefaultSettleAfter / 2)
			c.kill("d")
			synctest.Sleep(5 * time.Second)
		}
		require.NotContains(t, c.holders(), "d", "a flapping node gets nothing")

		c.start(nil, "d")
		synctest.Sleep(3 * rebalancer.DefaultSettleAfter)
		require.Contains(t, c.holders(), "d")
		for _, n := range c.status("a").GetNodes() {
			require.InDelta(t, 2, n.GetVnodesLed(), 1, "leadership is spread")
		}
	})
}

func TestApplyStopsAtAFailureAndResumesWhenRunAgain(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		_, err := c.via("r2").SetPaused(t.Context(), &rebalancerv1.SetPausedRequest{Paused: true})
		require.NoError(t, err)
		c.start(nil, "d")
		synctest.Sleep(5 * time.Minute)
		require.NotContains(t, c.holders(), "d")
		c.requireHealth("a", rebalancerv1.Health_HEALTH_HEALTHY, "braid cluster resume")
		plan, err := c.via("r2").Plan(t.Context(), &rebalancerv1.PlanRequest{})
		require.NoError(t, err)
		require.Equal(t, "d takes its share", plan.GetMoves()[0].GetReason())

		c.refuse("RemoveReplica", true)
		res, err := c.via("r2").Apply(t.Context(), &rebalancerv1.ApplyRequest{})
		require.NoError(t, err)
		require.Contains(t, res.GetFailure(), "remove node")
		require.Empty(t, res.GetApplied())
		require.Contains(t, c.holders(), "d", "the ring names the learner")

		c.refuse("RemoveReplica", false)
		res, err = c.via("r2").Apply(t.Context(), &rebalancerv1.ApplyRequest{})
		require.NoError(t, err)
		require.Len(t, res.GetApplied(), len(plan.GetMoves()))
		require.Empty(t, res.GetRemaining())
		require.Zero(t, c.status("a").GetPlannedMoves())
	})
}

func TestOneReplicaGrowsToThreeInPlace(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1")
		c.start(nil, "a")
		_, err := c.via("r1").Init(t.Context(), &rebalancerv1.InitRequest{Policy: &topologyv1.Policy{Replicas: 1}})
		require.NoError(t, err)
		three := &rebalancerv1.PolicyChange{Replicas: new(uint32(3))}
		request := &rebalancerv1.SetPolicyRequest{Vnodes: three, Topics: three}
		_, err = c.via("r1").SetPolicy(t.Context(), request)
		requireRefused(t, err, connect.CodeFailedPrecondition, "start more nodes")

		c.start(nil, "b", "c")
		c.requireHealth("a", rebalancerv1.Health_HEALTH_HEALTHY, "braid cluster policy --replicas 3")
		_, err = c.via("r1").SetPolicy(t.Context(), request)
		require.NoError(t, err)
		synctest.Sleep(5 * time.Second)
		for _, v := range c.status("a").GetVnodes() {
			require.ElementsMatch(t, []string{"a", "b", "c"}, v.GetVoters())
		}
	})
}

func TestALiveNodeIsRemovedOnlyOnceItIsDrained(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		client, drain, remove := c.via("r2"), &rebalancerv1.DrainRequest{Node: "a"}, &rebalancerv1.RemoveRequest{Node: "a"}
		_, err := client.Drain(t.Context(), &rebalancerv1.DrainRequest{Node: "nobody"})
		requireRefused(t, err, connect.CodeNotFound, "nobody")
		_, err = client.Drain(t.Context(), drain)
		requireRefused(t, err, connect.CodeFailedPrecondition, "start another node")

		c.start(nil, "d")
		c.edit(func() { c.segments = map[string]*replicationv1.NodeLoad{"a": {Copies: 1}} })
		_, err = client.Drain(t.Context(), drain)
		require.NoError(t, err)
		require.Equal(t, []string{"b", "c", "d"}, c.holders())
		_, err = client.Remove(t.Context(), remove)
		requireRefused(t, err, connect.CodeFailedPrecondition, "8 segment copies")

		_, err = client.Drain(t.Context(), &rebalancerv1.DrainRequest{Node: "a", Cancel: true})
		require.NoError(t, err)
		synctest.Sleep(2 * rebalancer.DefaultSettleAfter)
		require.Contains(t, c.holders(), "a")

		c.edit(func() { c.segments = nil })
		_, err = client.Drain(t.Context(), drain)
		require.NoError(t, err)
		synctest.Sleep(time.Second)
		c.requireHealth("b", rebalancerv1.Health_HEALTH_HEALTHY, "braid cluster remove a")
		_, err = client.Remove(t.Context(), remove)
		require.NoError(t, err)
		_, err = client.Drain(t.Context(), &rebalancerv1.DrainRequest{Node: "a", Cancel: true})
		requireRefused(t, err, connect.CodeFailedPrecondition, "for good")
	})
}

func TestADeadNodeIsReplacedOnceThatIsDueSafeAndPossible(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.kill("a")
		synctest.Sleep(2 * rebalancer.DefaultReplaceAfter)
		require.Equal(t, ring.Active, c.current().State("a"), "no node could take its place")
		c.requireHealth("b", rebalancerv1.Health_HEALTH_DEGRADED, "braid cluster remove a")

		c.edit(func() { c.segments = map[string]*replicationv1.NodeLoad{"a": {Copies: 1, Indispensable: 1}} })
		c.start(nil, "d")
		synctest.Sleep(time.Minute)
		require.Equal(t, ring.Active, c.current().State("a"), "it has the only copy of a segment")
		_, err := c.via("r1").Remove(t.Context(), &rebalancerv1.RemoveRequest{Node: "a"})
		requireRefused(t, err, connect.CodeFailedPrecondition, "braid cluster recover a")

		c.edit(func() { c.segments = nil })
		synctest.Sleep(5 * time.Second)
		require.Equal(t, []string{"b", "c", "d"}, c.holders())

		c.start(nil, "e")
		c.kill("b")
		synctest.Sleep(rebalancer.DefaultReplaceAfter - 5*time.Second)
		require.Equal(t, ring.Active, c.current().State("b"))
		synctest.Sleep(10 * time.Second)
		require.Equal(t, []string{"c", "d", "e"}, c.holders())
	})
}

func TestANameThatReturnsOnAWipedDiskReplacesItsFormerSelfAtOnce(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.kill("a")
		c.start(nil, "a/wiped")
		synctest.Sleep(5 * time.Second)
		require.Equal(t, []string{"a/wiped", "b", "c"}, c.holders())
		require.Len(t, c.status("b").GetNodes(), 3)
	})
}

func TestOnlyAConfirmedRecoveryGivesUpOnAMajority(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.kill("a", "b")
		c.start(nil, "d", "e")
		synctest.Sleep(2 * rebalancer.DefaultReplaceAfter)
		c.requireHealth("c", rebalancerv1.Health_HEALTH_UNAVAILABLE, "braid cluster recover a b")
		_, err := c.via("r2").Remove(t.Context(), &rebalancerv1.RemoveRequest{Node: "a"})
		requireRefused(t, err, connect.CodeFailedPrecondition, "no quorum")
		_, err = c.via("r2").Recover(t.Context(), &rebalancerv1.RecoverRequest{Nodes: []string{"a", "c"}, Confirm: true})
		requireRefused(t, err, connect.CodeFailedPrecondition, "c is up")
		_, err = c.via("r2").Recover(t.Context(), &rebalancerv1.RecoverRequest{Nodes: []string{"a"}, Confirm: true})
		requireRefused(t, err, connect.CodeFailedPrecondition, "b, which is down")

		request := &rebalancerv1.RecoverRequest{Nodes: []string{"a", "b"}}
		preview, err := c.via("r2").Recover(t.Context(), request)
		require.NoError(t, err)
		require.Len(t, preview.GetVnodes(), rebalancer.DefaultVnodes)
		require.Equal(t, "c", preview.GetVnodes()[0].GetSurvivor())
		require.Equal(t, []string{"a", "b", "c"}, c.holders())

		request.Confirm = true
		_, err = c.via("r2").Recover(t.Context(), request)
		require.NoError(t, err)
		synctest.Sleep(5 * time.Second)
		require.Equal(t, []string{"c", "d", "e"}, c.holders())
		require.Equal(t, rebalancerv1.Health_HEALTH_HEALTHY, c.status("c").GetHealth())
	})
}

func TestAVnodeWithNoSurvivorStartsAgainUnderANewID(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.start(nil, "d", "e", "f")
		c.kill("a", "b", "c")
		res, err := c.via("r1").Recover(t.Context(), &rebalancerv1.RecoverRequest{Nodes: []string{"a", "b", "c"}, Confirm: true})
		require.NoError(t, err)
		require.Empty(t, res.GetVnodes()[0].GetSurvivor())
		require.Equal(t, []string{"d", "e", "f"}, c.holders())
		require.Greater(t, c.current().Vnodes()[0].ID, uint32(rebalancer.DefaultVnodes))
	})
}

func TestReshardingSplitsTheWidestArcsAndMovesNothingAfterwards(t *testing.T) {
	formed(t, "a b c d e", func(t *testing.T, c *cluster) {
		_, err := c.via("r2").Reshard(t.Context(), &rebalancerv1.ReshardRequest{Vnodes: 4})
		requireRefused(t, err, connect.CodeFailedPrecondition, "can only grow")
		_, err = c.via("r2").Reshard(t.Context(), &rebalancerv1.ReshardRequest{Vnodes: 32})
		require.NoError(t, err)
		require.Len(t, c.holders(), 5)
		for _, v := range c.current().Vnodes() {
			require.Equal(t, 5, v.Arc.Depth())
		}
		require.Zero(t, c.status("a").GetPlannedMoves())
	})
}

func TestAbortingAReshardUndoesASplitUnlessItWasReleased(t *testing.T) {
	for released, vnodes := range map[bool]int{false: 8, true: 9} {
		formed(t, "a b c", func(t *testing.T, c *cluster) {
			c.refuse("SplitVnode", true)
			c.refuse("AbortSplit", true)
			_, err := c.via("r2").Reshard(t.Context(), &rebalancerv1.ReshardRequest{Vnodes: 16})
			require.NoError(t, err)
			synctest.Sleep(time.Second)
			split, pending := c.current().Pending()
			require.True(t, pending)
			_, err = c.via("r2").AbortReshard(t.Context(), &rebalancerv1.AbortReshardRequest{})
			require.Error(t, err, "the source has not decided")

			c.edit(func() {
				clear(c.refused)
				if released {
					c.groups[split.Source].decide(split.Target.ID, true)
				}
			})
			synctest.Sleep(time.Minute)
			require.Len(t, c.holders(), 3)
			require.Len(t, c.current().Vnodes(), vnodes)
			require.False(t, c.status("a").GetSplitting())
			require.Equal(t, released, len(c.groups[split.Target.ID].voters) > 0, "an aborted target is deleted")
		})
	}
}

func TestStatusAnswersWithoutAControlPlane(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		require.Contains(t, c.status("a").GetFindings()[0].GetMessage(), "rests on one host")
		c.etcd.SetDown(true)
		_, err := c.via("r1").Apply(t.Context(), &rebalancerv1.ApplyRequest{})
		requireRefused(t, err, connect.CodeUnavailable, "braid cluster adopt")
		c.kill("r1", "r2")
		c.requireHealth("a", rebalancerv1.Health_HEALTH_HEALTHY, "braid cluster adopt")
	})
}
