package rebalance_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

var three = placement.Policy{Replicas: 3, SpreadBy: "rack"}

func upNodes(n int) []rebalance.Node {
	nodes := make([]rebalance.Node, n)
	for i := range nodes {
		nodes[i] = rebalance.Node{ID: fmt.Sprint("id", i), Name: fmt.Sprint("n", i), Up: true}
	}
	return nodes
}

func settled(t require.TestingT, vnodes int, nodes []rebalance.Node, policy placement.Policy) []rebalance.Group {
	groups := make([]rebalance.Group, vnodes)
	for i := range groups {
		voters, err := rebalance.Place(uint32(i), nodes, policy)
		require.NoError(t, err)
		groups[i] = rebalance.Group{Vnode: uint32(i), Leader: voters[0], Voters: voters}
	}
	return groups
}

func TestANewNodeTakesItsShareOfReplicasAndNoOthersMove(t *testing.T) {
	for _, n := range []int{3, 5, 9, 19} {
		nodes := upNodes(n + 1)
		plan := rebalance.NewPlan(settled(t, ring.MaxVnodes, nodes[:n], three), nodes, three)
		for _, c := range plan.Changes {
			require.Equal(t, []string{nodes[n].ID}, c.Add)
			require.Len(t, c.Remove, 1)
			require.False(t, c.Repair)
		}
		share := float64(len(plan.Changes)) / (3 * ring.MaxVnodes)
		t.Logf("node %d takes %.3f of the replicas; an even share is %.3f", n+1, share, 1/float64(n+1))
		require.InEpsilon(t, 1/float64(n+1), share, 0.15)
	}
}

func TestOnePlanReachesThePlacementWithoutShrinkingAGroupTooFar(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := upNodes(rapid.IntRange(3, 8).Draw(t, "nodes"))
		var ids []string
		for i := range nodes {
			nodes[i].State = ring.NodeState(max(0, rapid.IntRange(-4, 2).Draw(t, "state")))
			nodes[i].Up = rapid.IntRange(0, 5).Draw(t, "up") > 0
			nodes[i].Attributes = map[string]string{"rack": rapid.StringMatching("[ab]").Draw(t, "rack")}
			ids = append(ids, nodes[i].ID)
		}
		policy := placement.Policy{Replicas: rapid.IntRange(1, 5).Draw(t, "replicas"), SpreadBy: "rack"}
		ids = rapid.Permutation(ids).Draw(t, "order")
		size := rapid.IntRange(1, len(ids)-1).Draw(t, "size")
		g := rebalance.Group{Vnode: 1, Leader: ids[0], Voters: slices.Clone(ids[:size]), Learners: []string{ids[size]}}

		for _, c := range rebalance.NewPlan([]rebalance.Group{g}, nodes, policy).Changes {
			for _, n := range nodes {
				require.True(t, !slices.Contains(c.Add, n.ID) || (n.Up && n.State == ring.Active))
			}
			touched := func(id string) bool { return slices.Contains(c.Add, id) || slices.Contains(c.Remove, id) }
			g.Voters = append(slices.DeleteFunc(g.Voters, touched), c.Add...)
			g.Learners = slices.DeleteFunc(g.Learners, touched)
		}
		require.GreaterOrEqual(t, len(g.Voters), min(size, policy.Replicas))
		require.Empty(t, rebalance.NewPlan([]rebalance.Group{g}, nodes, policy).Changes)
	})
}

func TestAPassingFaultMovesNothing(t *testing.T) {
	nodes := upNodes(5)
	groups := settled(t, 32, nodes, three)
	nodes[0].Up = false
	nodes[1].Attributes = map[string]string{placement.DiskAttribute: placement.DiskLow}
	plan := rebalance.NewPlan(groups, nodes, three)
	require.Empty(t, plan.Changes)
	require.Empty(t, plan.Blocked)
}

func TestAMoveThatMustWaitSaysForWhat(t *testing.T) {
	nodes := upNodes(4)
	groups := settled(t, 16, nodes[:3], three)
	reasons := func(nodes []rebalance.Node) (list []string) {
		for _, c := range rebalance.NewPlan(groups, nodes, three).Blocked {
			list = append(list, c.Reason)
		}
		return slices.Compact(list)
	}

	nodes[0].Up = false
	require.Equal(t, []string{"n3 takes its share, but n0 is down"}, reasons(nodes))
	nodes[0].State = ring.Removed
	require.Empty(t, reasons(nodes))
	require.Equal(t, []string{"n0 is removed, but the policy needs 3 nodes and the number eligible is 2"}, reasons(nodes[:3]))
	groups[0].Leader = ""
	require.Equal(t, []string{"n0 is removed, but the vnode has no leader"}, reasons(nodes))
}

func TestLeadershipIsSpreadOverTheNodesThatAreUp(t *testing.T) {
	nodes := upNodes(3)
	groups := settled(t, 12, nodes, three)
	for i := range groups {
		groups[i].Leader = nodes[0].ID
	}
	gains := func() map[string]int {
		to := map[string]int{}
		for _, tr := range rebalance.NewPlan(groups, nodes, three).Transfers {
			to[tr.To]++
		}
		return to
	}
	require.Equal(t, map[string]int{"id1": 4, "id2": 4}, gains())
	nodes[2].Up = false
	require.Equal(t, map[string]int{"id1": 6}, gains())
}
