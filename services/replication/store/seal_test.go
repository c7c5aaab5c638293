package store_test

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store"
)

func TestSealTrimsForGood(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, large, large, large, large, small, small, small)
		r.write(g, 6)
		require.ErrorIs(t, r.Seal(t.Context(), g.ID, g.end()), store.ErrShort)
		require.ErrorContains(t, r.Seal(t.Context(), g.ID, g.offset(5)-1), "no batch begins")
		for range 2 {
			require.NoError(t, r.Seal(t.Context(), g.ID, g.offset(5)))
			require.ErrorContains(t, r.Seal(t.Context(), g.ID, g.offset(4)), "is sealed at offset 110")
			require.ErrorIs(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch), store.ErrShort)
			r.requireHolds(g, 5)
			info, err := r.Stat(g.ID)
			require.NoError(t, err)
			assert.Equal(t, store.Info{
				Spec: g.Spec, End: g.offset(5), Synced: g.offset(5), Bytes: uint64(len(g.bytes(0, 5))), Fenced: true, Sealed: true,
			}, info)
			r.cutPower()
		}
	})
}

func TestSealWithoutACopyHoldsOnlyAnEmptySegment(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small)
		require.ErrorIs(t, r.Seal(t.Context(), g.ID, g.Base), store.ErrNotFound)
		r.fence(g)
		require.ErrorIs(t, r.Seal(t.Context(), g.ID, g.end()), store.ErrShort)
		require.NoError(t, r.Seal(t.Context(), g.ID, g.Base))
		r.cutPower()
		r.requireHolds(g, 0)
		_, err := r.Verify(t.Context(), g.ID, nil)
		require.NoError(t, err)
	})
}

func TestFillCreatesOrExtendsACopy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		sizes := slices.Repeat([]int{small, large}, 5)
		absent, short := newSegment(1, sizes...), newSegment(2, sizes...)
		w := r.write(short, 3)
		for _, g := range []*segment{absent, short} {
			require.NoError(t, r.Fill(t.Context(), g.Spec, g.offset(8), g.fetch))
		}
		require.ErrorIs(t, w.Append(short.batches[3]), store.ErrFenced)
		r.cutPower()
		r.requireHolds(absent, 8)
		r.requireHolds(short, 8)
	})
}

func TestFillRefusesBadBatches(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small, small)
		flipped := bytes.Clone(g.batches[0])
		flipped[100] ^= 1
		for want, batches := range map[error][]byte{record.ErrChecksum: flipped, record.ErrMalformed: g.batches[1], store.ErrShort: nil} {
			err := r.Fill(t.Context(), g.Spec, g.end(), func(context.Context, uint64) ([]byte, error) { return batches, nil })
			require.ErrorIs(t, err, want)
		}
		r.requireHolds(g, 0)
	})
}

func TestStalledFetchHoldsUpNeitherFenceNorFill(t *testing.T) {
	for name, state := range map[string]store.State{"intact": store.Held, "damaged": store.Unknown} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				g := newSegment(1, large, large, small, small, small, small)
				r.write(g, 2)
				if state == store.Unknown {
					r.restart(func() { r.flip(g.path(), g.position(1)+100) })
				}
				gate := make(chan struct{})
				var stalled sync.WaitGroup
				stalled.Go(func() {
					assert.NoError(t, r.Fill(t.Context(), g.Spec, g.offset(4), func(ctx context.Context, from uint64) ([]byte, error) {
						<-gate
						return g.fetch(ctx, from)
					}))
				})
				synctest.Wait()
				assert.Equal(t, state, r.fence(g).State)
				require.NoError(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch))
				close(gate)
				stalled.Wait()
				r.requireHolds(g, 6)
			})
		})
	}
}

func TestDeleteHeedsVersionsAndIsNeverUndone(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small, large, small)
		r.write(g, 3)
		require.NoError(t, r.Delete(t.Context(), g.ID, g.Assigned))
		r.requireHolds(g, 3)

		g.Assigned = 8
		require.NoError(t, r.Fill(t.Context(), g.Spec, g.Base, nil))
		r.cutPower()
		require.NoError(t, r.Delete(t.Context(), g.ID, 7))
		r.requireHolds(g, 3)

		for range 2 {
			require.NoError(t, r.Delete(t.Context(), g.ID, 9))
			r.cutPower()
			_, err := r.Stat(g.ID)
			require.ErrorIs(t, err, store.ErrNotFound)
			assert.Empty(t, r.list("segments"))
			assert.Equal(t, store.Unknown, r.fence(g).State, "it did acknowledge records")
			require.ErrorIs(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch), store.ErrDeleted)
		}

		g.Assigned = 10
		require.NoError(t, r.Fill(t.Context(), g.Spec, g.offset(2), g.fetch))
		r.cutPower()
		r.requireHolds(g, 2)
	})
}

func TestReplayDoesNotBringBackADeletedCopy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small)
		r.write(newSegment(2, small), 1)
		w := r.write(g, 1)
		require.NoError(t, r.Delete(t.Context(), g.ID, 9))
		_, err := w.state()
		require.ErrorIs(t, err, store.ErrDeleted)
		r.cutPower()
		_, err = r.readAll(g)
		require.ErrorIs(t, err, store.ErrNotFound)
		assert.NotContains(t, r.list("segments"), g.path())
	})
}

func TestDeleteDuringAFillEndsIt(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, slices.Repeat([]int{small}, 6)...)
		err := r.Fill(t.Context(), g.Spec, g.end(), func(ctx context.Context, from uint64) ([]byte, error) {
			if from > g.Base {
				require.NoError(t, r.Delete(ctx, g.ID, 9))
			}
			return g.fetch(ctx, from)
		})
		require.ErrorIs(t, err, store.ErrDeleted)
		assert.Empty(t, r.list("segments"))
	})
}

func TestAHorizonStandsForTheTombstonesBelowIt(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const horizon = 500
		kept, next := newSegment(1, small), newSegment(horizon, small)
		r.seal(kept)
		for number := uint64(2); number < horizon; number++ {
			r.RaiseHorizon(kept.Topic, number+1)
			require.NoError(t, r.Delete(t.Context(), newSegment(number).ID, 9))
		}
		r.cutPower()
		assert.Less(t, len(r.file("store/inventory")), 200)

		r.cutPower()
		gone := newSegment(7, small)
		gone.Assigned = 10
		_, err := r.Create(gone.Spec, nil)
		require.ErrorIs(t, err, store.ErrFenced)
		require.ErrorIs(t, r.Fill(t.Context(), gone.Spec, gone.end(), gone.fetch), store.ErrDeleted)
		assert.Equal(t, store.Unknown, r.fence(gone).State)
		r.requireHolds(kept, 1)
		r.write(next, 1)
	})
}
