package placement_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/placement"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// inRacks returns one node for each letter, in the rack of that name.
func inRacks(racks string) []placement.Node {
	var nodes []placement.Node
	for i, rack := range racks {
		nodes = append(nodes, placement.Node{ID: fmt.Sprint("n", i), Attributes: map[string]string{"rack": string(rack)}})
	}
	return nodes
}

// draw gives a problem that has at least one node to spare.
func draw(t *rapid.T) (key string, nodes []placement.Node, policy placement.Policy) {
	nodes = inRacks(rapid.StringMatching("[a-d]{2,12}").Draw(t, "racks"))
	policy = placement.Policy{Replicas: rapid.IntRange(1, len(nodes)-1).Draw(t, "replicas"), SpreadBy: "rack"}
	return rapid.String().Draw(t, "key"), nodes, policy
}

func place(t require.TestingT, key string, nodes []placement.Node, policy placement.Policy) []string {
	ids, err := placement.Place(key, nodes, policy)
	require.NoError(t, err)
	return ids
}

func newcomers(before, after []string) []string {
	return slices.DeleteFunc(slices.Clone(after), func(id string) bool { return slices.Contains(before, id) })
}

func TestPlacementIgnoresTheOrderOfNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, nodes, policy := draw(t)
		require.Equal(t, place(t, key, nodes, policy), place(t, key, rapid.Permutation(nodes).Draw(t, "order"), policy))
	})
}

func TestReplicasAreSpreadAsEvenlyAsTheRacksAllow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, nodes, policy := draw(t)
		ids := place(t, key, nodes, policy)
		used, spare, total := map[string]int{}, map[string]bool{}, 0
		for _, n := range nodes {
			if slices.Contains(ids, n.ID) {
				used[n.Attributes["rack"]]++
				total++
			} else {
				spare[n.Attributes["rack"]] = true
			}
		}
		require.Equal(t, policy.Replicas, total)
		for rack := range spare {
			require.GreaterOrEqual(t, used[rack]+1, slices.Max(slices.Collect(maps.Values(used))))
		}
	})
}

func TestANewNodeTakesAtMostOneReplicaAndNothingElseMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, nodes, policy := draw(t)
		require.Subset(t, []string{nodes[0].ID}, newcomers(place(t, key, nodes[1:], policy), place(t, key, nodes, policy)))
	})
}

func TestRepairReplacesOnlyTheLostReplica(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, nodes, policy := draw(t)
		current := place(t, "placed under another key", nodes, policy)
		kept, err := placement.Repair(key, current, nodes, policy)
		require.NoError(t, err)
		require.ElementsMatch(t, current, kept)

		lost := rapid.SampledFrom(current).Draw(t, "lost")
		repaired, err := placement.Repair(key, current, slices.DeleteFunc(nodes, func(n placement.Node) bool { return n.ID == lost }), policy)
		require.NoError(t, err)
		require.Equal(t, []string{lost}, newcomers(repaired, current))
	})
}

func TestNodesShareReplicasAndFirstPlacesEvenly(t *testing.T) {
	const keys = 6000
	nodes := inRacks("aabbcc")
	replicas, firsts := map[string]int{}, map[string]int{}
	for key := range keys {
		ids := place(t, fmt.Sprint(key), nodes, placement.Policy{Replicas: 3, SpreadBy: "rack"})
		firsts[ids[0]]++
		for _, id := range ids {
			replicas[id]++
		}
	}
	for _, n := range nodes {
		require.InEpsilon(t, keys*3/6, replicas[n.ID], 0.05)
		require.InEpsilon(t, keys/6, firsts[n.ID], 0.1)
	}
}

func TestANodeShortOfDiskKeepsItsReplicasAndGetsNoMore(t *testing.T) {
	nodes, policy := inRacks("aaa"), placement.Policy{Replicas: 3}
	nodes[0].Attributes[placement.DiskAttribute] = placement.DiskLow
	_, err := placement.Place("k", nodes, policy)
	require.ErrorIs(t, err, placement.ErrUnsatisfiable)
	kept, err := placement.Repair("k", []string{"n0"}, nodes, policy)
	require.NoError(t, err)
	require.Contains(t, kept, "n0")
}

func TestAHardMinimumRefusesWhereASoftOneIsOnlyReported(t *testing.T) {
	nodes, policy := inRacks("aab"), placement.Policy{Replicas: 3, SpreadBy: "rack", MinDomains: 3}
	require.Len(t, place(t, "k", nodes, policy), 3)
	require.Equal(t, []placement.Violation{placement.TooFewDomains}, placement.Check(nodes, policy))
	require.Empty(t, placement.Check(inRacks("abc"), policy))

	policy.Hard = true
	_, err := placement.Place("k", nodes, policy)
	require.ErrorIs(t, err, placement.ErrUnsatisfiable)
}

func TestOnlyNodesWithTheRequiredAttributesAreUsed(t *testing.T) {
	nodes, policy := inRacks("abab"), placement.Policy{Replicas: 2, Require: map[string]string{"rack": "b"}}
	require.ElementsMatch(t, []string{"n1", "n3"}, place(t, "k", nodes, policy))
	require.Equal(t, []placement.Violation{placement.TooFewReplicas, placement.MissingAttribute}, placement.Check(nodes[:1], policy))
}

func TestAPartialPolicyInheritsTheRest(t *testing.T) {
	base := placement.Policy{Replicas: 3, SpreadBy: "rack", Require: map[string]string{"disk": "ssd"}, MinDomains: 3, Hard: true}
	require.Equal(t, base, placement.PolicyFromProto(nil).Over(base))
	require.Equal(t, base, placement.PolicyFromProto(base.Proto()))
	require.NoError(t, placement.Policy{Replicas: 1}.Over(base).Validate(), "the inherited minimum shrinks to fit")
}

func TestValidationNamesTheField(t *testing.T) {
	for field, policy := range map[string]placement.Policy{
		"replicas":    {Replicas: placement.MaxReplicas + 1},
		"min_domains": {Replicas: 2, SpreadBy: "rack", MinDomains: 3},
		"spread_by":   {Replicas: 2, MinDomains: 2},
		"require":     {Replicas: 1, Require: map[string]string{"": "x"}},
	} {
		require.ErrorContains(t, policy.Validate(), field)
	}
}

func TestAChangeTouchesOnlyWhatItNames(t *testing.T) {
	before := placement.Policy{Replicas: 3, SpreadBy: "rack", Require: map[string]string{"disk": "ssd", "tier": "hot"}, Hard: true}
	after := before.With(&rebalancerv1.PolicyChange{Hard: new(false), Require: map[string]string{"disk": "", "zone": "a"}})
	require.Equal(t, placement.Policy{Replicas: 3, SpreadBy: "rack", Require: map[string]string{"tier": "hot", "zone": "a"}}, after)
	require.Equal(t, map[string]string{"disk": "ssd", "tier": "hot"}, before.Require)
}
