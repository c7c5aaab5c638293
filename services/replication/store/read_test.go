package store_test

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store"
)

func TestReadStartsAtAnyOffsetAndKeepsToItsBounds(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, slices.Repeat([]int{small, 3000, small, large, 900, 70 << 10, small}, 4)...)
		n := len(g.batches)
		check := func() {
			for i, b := range g.batches {
				got, err := r.Read(g.ID, b.Offset()+1, math.MaxUint64, []byte("kept"))
				require.NoError(t, err)
				require.Equal(t, append([]byte("kept"), b...), got, "at least one batch")

				stop := min(i+3, n)
				got, err = r.Read(g.ID, b.Offset(), g.offset(stop), make([]byte, 0, 1<<20))
				require.NoError(t, err)
				require.Equal(t, g.bytes(i, stop), got)

				got, err = r.Read(g.ID, b.Offset(), math.MaxUint64, make([]byte, 0, 80<<10))
				require.NoError(t, err)
				require.Equal(t, 80<<10, cap(got))
				end, err := record.CheckRun(got, b.Offset())
				require.NoError(t, err)
				require.Greater(t, end, b.Offset())

				for _, at := range []int64{b.Time() - 1, b.Time()} {
					offset, err := r.Seek(g.ID, at)
					require.NoError(t, err)
					require.Equal(t, b.Offset(), offset)
				}
			}
			got, err := r.Read(g.ID, g.end(), math.MaxUint64, nil)
			require.NoError(t, err)
			require.Empty(t, got)
			offset, err := r.Seek(g.ID, math.MaxInt64)
			require.NoError(t, err)
			require.Equal(t, g.end(), offset)
			_, err = r.Read(g.ID, g.Base-1, math.MaxUint64, nil)
			require.ErrorContains(t, err, "begins at offset 100")
		}
		r.write(g, n)
		check()
		r.cutPower()
		check()
		require.NoError(t, r.Seal(t.Context(), g.ID, g.end()))
		check()
		r.cutPower()
		check()
		_, err := r.Read(store.ID{}, 0, 1, nil)
		require.ErrorIs(t, err, store.ErrNotFound)
	})
}

func TestReadersMistakeNoFlushSealOrDeleteForDamage(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for i := range uint64(10) {
			g := newSegment(i, slices.Repeat([]int{small, 3000, large}, 5)...)
			want, w := g.bytes(0, len(g.batches)), r.create(g)
			var readers sync.WaitGroup
			for range 3 {
				readers.Go(func() {
					for ; ; runtime.Gosched() {
						got, err := r.readAll(g)
						if errors.Is(err, store.ErrNotFound) || !assert.NoError(t, err) || !assert.True(t, bytes.HasPrefix(want, got)) {
							return
						}
					}
				})
			}
			for _, b := range g.batches {
				assert.NoError(t, errors.Join(r.WaitRoom(t.Context()), w.Append(b)))
			}
			assert.NoError(t, r.Seal(t.Context(), g.ID, g.offset(13)))
			require.NoError(t, r.Delete(t.Context(), g.ID, 9))
			readers.Wait()
		}
		assert.Empty(t, r.reported)
	})
}

func TestDescriptorsDoNotGrowWithCopies(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for i := range uint64(30) {
			g := newSegment(i, large, small)
			r.write(g, 2)
			r.requireHolds(g, 2)
		}
		assert.LessOrEqual(t, r.descriptors.Load(), int64(4+2+1), "readers' files, the journal and the inventory")
	})
}

func TestAYieldingReadGivesWhatAnyReadWould(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, 300<<10, small, 500<<10, small, small)
		r.write(g, len(g.batches)) // the last are in the tail, and have just been committed
		got, err := r.ReadYielding(g.ID, g.Base, math.MaxUint64, make([]byte, 0, 1<<20))
		require.NoError(t, err)
		require.True(t, bytes.Equal(g.bytes(0, len(g.batches)), got))

		r.flip(g.path(), g.position(2)+400<<10)
		got, err = r.ReadYielding(g.ID, g.Base, math.MaxUint64, make([]byte, 0, 1<<20))
		require.NoError(t, err)
		require.True(t, bytes.Equal(g.bytes(0, 2), got), "it ends before the damage")
	})
}
