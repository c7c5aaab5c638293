package keyspace_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/keyspace"
)

func TestHashNeverChanges(t *testing.T) {
	require.Equal(t, uint64(0x44bc2cf5ad770999), keyspace.Hash([]byte("abc")))
	require.Equal(t, keyspace.Hash([]byte("abc")), keyspace.HashString("abc"))
}

func TestTilesCoverTheSpaceWithSpansThatCanMerge(t *testing.T) {
	for n := 1; n <= 70; n++ {
		spans, next := keyspace.Tile(n), uint64(0)
		require.Len(t, spans, n)
		for _, span := range spans {
			require.Equal(t, next, span.Lo)
			require.LessOrEqual(t, spans[0].Depth()-span.Depth(), 1)
			low, high := span.Halves()
			require.Equal(t, high, low.Buddy())
			require.Equal(t, low, high.Buddy())
			require.Equal(t, span, low.Union(high))
			require.Equal(t, span.Depth()+1, low.Depth())
			next = span.Hi + 1
		}
		require.Equal(t, uint64(math.MaxUint64), spans[n-1].Hi)
	}
	require.Equal(t, keyspace.All(), keyspace.All().Buddy())
}

func TestMarksAgreeWithAnArray(t *testing.T) {
	cells := keyspace.Tile(16)
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			marks keyspace.Marks
			model [16]uint64
		)
		for range 30 {
			from := random.IntN(16)
			to := from + random.IntN(16-from)
			span, mark, before := cells[from].Union(cells[to]), random.Uint64N(6), marks
			if random.IntN(8) == 0 {
				marks = marks.Clip(span)
				clear(model[:from])
				clear(model[to+1:])
				require.True(t, before.Reaches(marks))
			} else {
				marks = marks.Raise(span, mark)
				for i := from; i <= to; i++ {
					model[i] = max(model[i], mark)
				}
				require.True(t, marks.Reaches(before))
				require.Equal(t, marks.Equal(before), before.Reaches(marks))
			}
			for i, cell := range cells {
				if marks.At(cell.Lo) != model[i] || marks.At(cell.Hi) != model[i] {
					t.Fatalf("seed %d: cell %d is not %d", seed, i, model[i])
				}
			}
			lowest, highest := marks.Bounds(span)
			require.Equal(t, [2]uint64{slices.Min(model[from : to+1]), slices.Max(model[from : to+1])}, [2]uint64{lowest, highest})

			var rebuilt keyspace.Marks
			for span, mark := range marks.All() {
				rebuilt = rebuilt.Raise(span, mark)
			}
			decoded, err := keyspace.DecodeMarks(marks.Encode())
			require.NoError(t, err)
			require.True(t, decoded.Equal(marks) && rebuilt.Equal(marks), "seed %d", seed)
		}
	}
}
