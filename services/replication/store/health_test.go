package store_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/services/replication/store"
)

// settle gives the store's monitor time to look at the disk.
func settle() {
	synctest.Sleep(3 * time.Second)
}

func TestFailedSyncEndsItsCopyButNotTheStore(t *testing.T) {
	for name, size := range map[string]int{"segment": large, "journal": small} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *rig) {
				g, next := newSegment(1, size, size, size), newSegment(2, small, large, small)
				w := r.write(g, 1)
				var failed atomic.Value
				r.inject(func(op errorfs.Op) error {
					if op.Kind == errorfs.OpFileSyncData && failed.CompareAndSwap(nil, op.Path) {
						return syscall.EIO
					}
					if op.Kind == errorfs.OpFileSyncData || op.Kind == errorfs.OpFileWriteAt {
						assert.NotEqual(t, failed.Load(), op.Path, "the failed file was used again")
					}
					return nil
				})
				require.NoError(t, w.Append(g.batches[1]))
				synctest.Wait()
				_, err := w.state()
				require.ErrorIs(t, err, syscall.EIO)
				require.ErrorIs(t, w.Append(g.batches[2]), syscall.EIO)
				require.ErrorIs(t, r.Health().Err, syscall.EIO)
				assert.Equal(t, store.Unknown, r.fence(g).State)
				r.write(next, 3)

				settle()
				require.NoError(t, r.Health().Err)
				assert.Equal(t, g.offset(1), w.acked())
				r.requireHolds(g, 2)
				r.onSync(nil)
				r.cutPower()
				r.requireHolds(g, 2)
				r.requireHolds(next, 3)
			})
		})
	}
}

func TestStoreComesBackFromADiskThatFailedEverything(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		var segments []*segment
		var writers []*writer
		for i := range uint64(4) {
			g := newSegment(i, large, small, small)
			segments, writers = append(segments, g), append(writers, r.write(g, 2))
		}
		r.onSync(func(string) error { return syscall.ENOSPC })
		for i, w := range writers {
			_ = w.Append(segments[i].batches[2]) // refused if a checkpoint has failed the copy first
			synctest.Wait()
			_, err := w.state()
			require.ErrorIs(t, err, syscall.ENOSPC, "no append waits for a journal that cannot be made")
		}
		_, err := r.Fence(t.Context(), newSegment(8).Spec)
		require.ErrorIs(t, err, syscall.ENOSPC, "a fence that is not durable is no answer")
		settle()
		require.Error(t, r.Health().Err)

		r.onSync(nil)
		settle()
		require.NoError(t, r.Health().Err)
		later := newSegment(9, small)
		r.write(later, 1)
		r.inJournal(later.batches[0])
		r.cutPower()
		r.requireHolds(later, 1)
		for i, g := range segments {
			r.requireHolds(g, g.number(writers[i].End()))
		}
	})
}

func TestFullDiskTakesNoRecordsButDoesTheRest(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		free := func(bytes uint64) {
			r.mem.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: bytes, TotalBytes: 8 << 20, UsedBytes: 8<<20 - bytes})
			settle()
		}
		g := newSegment(1, small, small, small)
		w := r.write(g, 1)
		free(900 << 10)
		assert.Equal(t, store.Health{Free: 900 << 10, Total: 8 << 20, Used: 8<<20 - 900<<10, Full: true}, r.Health())
		require.ErrorIs(t, w.Append(g.batches[1]), store.ErrFull)
		_, err := r.Create(newSegment(2).Spec, nil)
		require.ErrorIs(t, err, store.ErrFull)
		require.NoError(t, r.Fill(t.Context(), g.Spec, g.offset(2), g.fetch), "a seal can still copy its tail")

		free(100 << 10)
		require.ErrorIs(t, r.Fill(t.Context(), g.Spec, g.end(), g.fetch), store.ErrFull)
		r.restart()
		assert.True(t, r.Health().Full)
		r.requireHolds(g, 2)
		require.NoError(t, r.Delete(t.Context(), g.ID, 9))

		free(4 << 20)
		r.write(newSegment(2, small), 1)
	})
}

func TestDiskWithNoRoomAtAllStartsReadsAndDeletes(t *testing.T) {
	run(t, func(t *testing.T, r *rig) {
		kept, deleted := newSegment(1, large, small), newSegment(2, slices.Repeat([]int{large}, 2)...)
		r.write(kept, 2)
		r.seal(deleted)
		var room atomic.Bool
		r.restart(func() {
			r.inject(func(op errorfs.Op) error {
				if op.Kind == errorfs.OpRemove && strings.Contains(op.Path, "segments/") {
					room.Store(true)
				} else if op.Kind == errorfs.OpFileWriteAt && !room.Load() {
					return syscall.ENOSPC
				}
				return nil
			})
		})
		all, err := r.readAll(kept)
		require.NoError(t, err)
		assert.Equal(t, kept.bytes(0, 2), all)
		require.NoError(t, r.Delete(t.Context(), deleted.ID, 9))
		settle()
		require.NoError(t, r.Health().Err)
		r.requireHolds(kept, 2)
	})
}
