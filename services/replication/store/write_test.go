package store_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store"
)

func TestSyncedBatchesSurviveAPowerCut(t *testing.T) {
	for name, sizes := range map[string][]int{
		"small":               {small, small},
		"large":               {large, large},
		"mixed":               {small, large, small, small, large, small},
		"many journals' full": slices.Repeat([]int{3000}, 60),
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				g := newSegment(1, sizes...)
				r.write(g, len(sizes))
				assert.LessOrEqual(t, len(r.list("journal")), 2)
				r.cutPower()
				r.requireHolds(g, len(sizes))
				r.cutPower()
				r.requireHolds(g, len(sizes))
			})
		})
	}
}

func TestSmallAppendsToManyCopiesShareOneSync(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		writers := map[*segment]*writer{}
		for i := range uint64(40) {
			g := newSegment(i, small)
			writers[g] = r.create(g)
		}
		synctest.Wait()
		syncs, gate := 0, make(chan struct{})
		r.onSync(func(string) error { <-gate; syncs++; return nil })
		for g, w := range writers {
			require.NoError(t, w.Append(g.batches[0]))
			synctest.Wait()
		}
		close(gate)
		synctest.Wait()
		assert.Equal(t, 2, syncs, "one for the first append, and one for all that gathered meanwhile")
		for g, w := range writers {
			assert.Equal(t, g.end(), w.acked())
		}
	})
}

func TestLargeAppendIsWrittenOnce(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		r.write(newSegment(1, large, large), 2)
		for _, path := range r.list("journal") {
			assert.Less(t, len(r.file(path)), large)
		}
	})
}

func TestNothingIsReportedBeforeItsEntryIsSynced(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		gate := make(chan struct{})
		var first sync.Once
		r.onSync(func(string) error {
			hang := false
			if first.Do(func() { hang = true }); hang {
				<-gate
			}
			return nil
		})
		g := newSegment(1, small)
		w := r.create(g)
		synctest.Wait()
		require.NoError(t, w.Append(g.batches[0]))
		synctest.Wait()
		info, err := r.Stat(g.ID)
		require.NoError(t, err)
		assert.Equal(t, g.end(), info.Synced)
		assert.Equal(t, g.Base, w.acked())
		close(gate)
		synctest.Wait()
		assert.Equal(t, g.end(), w.acked())
	})
}

func TestStalledDiskPushesBackAndShowsInHealth(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small, large, large)
		w := r.write(g, 0)
		resume := r.stall()
		require.NoError(t, r.WaitRoom(t.Context()))
		for _, b := range g.batches {
			require.NoError(t, w.Append(b))
		}
		all, err := r.readAll(g)
		require.NoError(t, err)
		assert.Equal(t, g.bytes(0, 3), all, "readers see what is not yet on disk")

		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		require.ErrorIs(t, r.WaitRoom(ctx), context.DeadlineExceeded)
		_, err = r.Fence(ctx, g.Spec)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 3*time.Second, r.Health().Stalled)
		assert.Equal(t, g.Base, w.acked())

		resume()
		require.NoError(t, r.WaitRoom(t.Context()))
		assert.Zero(t, r.Health().Stalled)
		r.requireHolds(g, 3)
	})
}

func TestAppendMustContinueTheCopy(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small, small, small)
		w := r.write(g, 1)
		require.ErrorContains(t, w.Append(g.batches[0]), "continues at offset 102")
		require.Error(t, w.Append(g.batches[2]))
		require.ErrorIs(t, w.Append(g.bytes(1, 3)[:400]), record.ErrShort)
		assert.Equal(t, g.offset(1), w.End())
		require.NoError(t, w.Append(g.bytes(1, 3)))
		r.requireHolds(g, 3)
	})
}

func TestCopyHasOneWriterEver(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		written, fenced, deleted := newSegment(1, small), newSegment(2), newSegment(3)
		r.write(written, 1)
		assert.Equal(t, store.Empty, r.fence(fenced).State)
		require.NoError(t, r.Delete(t.Context(), deleted.ID, 9))
		for range 2 {
			for _, g := range []*segment{written, fenced, deleted} {
				_, err := r.Create(g.Spec, nil)
				require.ErrorIs(t, err, store.ErrFenced)
			}
			assert.Equal(t, []store.Spec{written.Spec}, slices.Collect(r.Copies()))
			r.cutPower()
		}
	})
}

func TestAppendRacingAFenceIsRefusedOrCounted(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		for i := range 40 {
			g := newSegment(uint64(i), slices.Repeat([]int{small, small, small, large / 2}, 5)...)
			w := r.write(g, 0)
			var answer store.Answer
			var fencing sync.WaitGroup
			accepted := 0
			for n, b := range g.batches {
				if n == i/2 {
					fencing.Go(func() { answer, _ = r.Fence(t.Context(), g.Spec) })
				}
				if err := w.Append(b); err != nil {
					require.ErrorIs(t, err, store.ErrFenced)
					break
				}
				if accepted++; n%7 == 6 {
					synctest.Wait()
				}
			}
			fencing.Wait()
			assert.Equal(t, g.offset(accepted), answer.End)
			require.NoError(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch))
			synctest.Wait()
			assert.Equal(t, answer.End, w.acked(), "what Fill adds is not reported")
		}
	})
}

func TestStartOpensNoSegment(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		open, sealed := newSegment(1, large), newSegment(2, large)
		r.write(open, 1)
		r.seal(sealed)
		r.restart(func() {
			r.inject(func(op errorfs.Op) error {
				assert.False(t, strings.Contains(op.Path, "segments/"), "touched %s", op.Path)
				return nil
			})
		})
		assert.Equal(t, []store.Spec{open.Spec, sealed.Spec}, slices.Collect(r.Copies()))
	})
}

func TestClosedStoreRefusesEverything(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		g := newSegment(1, small, small)
		w := r.write(g, 1)
		require.NoError(t, r.Close())
		_, createErr := r.Create(newSegment(2).Spec, nil)
		_, fenceErr := r.Fence(t.Context(), newSegment(3).Spec)
		_, readErr := r.readAll(g)
		for _, err := range []error{w.Append(g.batches[1]), createErr, fenceErr, readErr, r.Fill(t.Context(), g.Spec, g.end(), g.fetch)} {
			assert.ErrorIs(t, err, store.ErrClosed)
		}
	})
}

func TestAppendsThatOutrunACheckpointSlowToItsPace(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		const copies, rounds, flushTime = 64, 3, time.Second // a round fills a journal file
		segments, writers := make([]*segment, copies), make([]*writer, copies)
		for i := range segments {
			segments[i] = newSegment(uint64(i), slices.Repeat([]int{400}, rounds)...)
			writers[i] = r.create(segments[i])
		}
		synctest.Wait()
		device := make(chan struct{}, 1)
		r.onSync(func(path string) error {
			if strings.Contains(path, "segments/") {
				device <- struct{}{}
				time.Sleep(flushTime)
				<-device
			}
			return nil
		})
		defer r.onSync(nil)

		var longest time.Duration
		for round := range rounds {
			for i, w := range writers {
				b, began := segments[i].batches[round], time.Now()
				require.NoError(t, w.Append(b))
				for synctest.Wait(); w.acked() < b.End(); synctest.Wait() {
					time.Sleep(flushTime)
				}
				longest = max(longest, time.Since(began))
			}
		}
		assert.Positive(t, longest)
		assert.Less(t, longest, copies*flushTime/4)
	})
}
