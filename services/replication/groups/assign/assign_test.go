package assign_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/braid/braid/services/replication/groups/assign"
)

func TestMain(m *testing.M) {
	// -rapid.seed on the command line overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// settle carries out plans until one is empty, with members releasing in any order, and counts the revocations.
func settle(t *rapid.T, members []uint64, ranges []assign.Range) (moves int) {
	for {
		plan := assign.Balance(members, ranges)
		for id, member := range plan.Grant {
			require.Zero(t, ranges[id].Member, "granted a range that is held")
			ranges[id].Member = member
		}
		for _, id := range plan.Revoke {
			require.False(t, ranges[id].Revoked)
			ranges[id].Revoked = true
			moves++
		}
		revoked := slices.DeleteFunc(slices.Clone(ranges), func(r assign.Range) bool { return !r.Revoked })
		if len(revoked) > 0 {
			id := rapid.SampledFrom(revoked).Draw(t, "released").ID
			ranges[id] = assign.Range{ID: id}
		} else if plan.Empty() {
			return moves
		}
	}
}

func loads(members []uint64, ranges []assign.Range) (counts []int) {
	for _, member := range members {
		counts = append(counts, len(slices.DeleteFunc(slices.Clone(ranges), func(r assign.Range) bool { return r.Member != member })))
	}
	return counts
}

func TestRangesEndUpEvenWithTheFewestMoves(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members := []uint64{1, 2, 3, 4, 5, 6}[:rapid.IntRange(1, 6).Draw(t, "members")]
		var ranges []assign.Range
		for id, holder := range rapid.SliceOfN(rapid.IntRange(0, len(members)), 1, 20).Draw(t, "holders") {
			ranges = append(ranges, assign.Range{ID: uint64(id), Member: uint64(holder)})
		}
		// At best, those who hold the most get the shares that are one larger.
		fewest, held := 0, loads(members, ranges)
		slices.Sort(held)
		for i, count := range held {
			fewest += max(0, count-(len(ranges)+i)/len(members))
		}

		require.Equal(t, fewest, settle(t, members, ranges))
		after := loads(members, ranges)
		require.LessOrEqual(t, slices.Max(after)-slices.Min(after), 1)
		require.False(t, slices.ContainsFunc(ranges, func(r assign.Range) bool { return r.Member == 0 }))
	})
}

func TestTheRangesOfAnAbsentMemberStayWhereTheyAre(t *testing.T) {
	ranges := []assign.Range{{ID: 1, Member: 7}, {ID: 2, Member: 7}, {ID: 3, Member: 7}, {ID: 4}}
	require.Equal(t, assign.Plan{Grant: map[uint64]uint64{4: 8}}, assign.Balance([]uint64{8}, ranges))
	require.True(t, assign.Balance(nil, ranges).Empty())
}
