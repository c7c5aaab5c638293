package store_test

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store"
)

// openOnDisk opens a store with default settings on the real disk.
func openOnDisk(b *testing.B, dir string) *store.Store {
	s, err := store.Open(store.Config{FS: vfs.Default, Dir: dir, Fresh: true})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, s.Close()) })
	return s
}

func benchSpec(i int) store.Spec { return store.Spec{Topic: 1, Segment: uint64(i)} }

// feed appends n batches in turn to each of some copies, under back-pressure, and waits for all.
func feed(b *testing.B, s *store.Store, copies, n int, template record.Batch) {
	writers, done := make([]*store.Writer, min(copies, n)), make(chan error, copies)
	for i := range writers {
		last := uint64((n-i+copies-1)/copies) * recordsPerBatch
		var err error
		writers[i], err = s.Create(benchSpec(i), func(end uint64, err error) {
			if end == last || err != nil {
				done <- err
			}
		})
		require.NoError(b, err)
	}
	for i := range n {
		w, batch := writers[i%copies], record.Batch(bytes.Clone(template))
		batch.Stamp(w.End(), 1)
		if err := s.WaitRoom(b.Context()); err != nil || w.Append(batch) != nil {
			b.Fatal("the append was refused")
		}
	}
	for range writers {
		require.NoError(b, <-done)
	}
}

func BenchmarkAppendPipelined(b *testing.B) {
	for _, c := range []struct{ copies, size int }{{1, 256 << 10}, {1, 1 << 20}, {1, 1 << 10}, {1000, 1 << 10}} {
		b.Run(fmt.Sprintf("copies=%d/size=%d", c.copies, c.size), func(b *testing.B) {
			s, template := openOnDisk(b, b.TempDir()), newSegment(0, c.size).batches[0]
			b.SetBytes(int64(len(template)))
			b.ResetTimer()
			feed(b, s, c.copies, b.N, template)
		})
	}
}

func BenchmarkAppendOneAtATime(b *testing.B) {
	for _, size := range []int{1 << 10, 256 << 10, 1 << 20} {
		b.Run(fmt.Sprintf("size=%d", size), func(b *testing.B) {
			s, batch, synced := openOnDisk(b, b.TempDir()), newSegment(0, size).batches[0], make(chan error, 1)
			w, err := s.Create(benchSpec(0), func(_ uint64, err error) { synced <- err })
			require.NoError(b, err)
			b.SetBytes(int64(len(batch)))
			for b.Loop() {
				batch.Stamp(w.End(), 1)
				if err := w.Append(batch); err != nil || <-synced != nil {
					b.Fatal("the append failed")
				}
			}
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const size = 32 << 20
	for _, batchSize := range []int{1 << 10, 256 << 10} {
		b.Run(fmt.Sprintf("size=%d", batchSize), func(b *testing.B) {
			s, n, buf := openOnDisk(b, b.TempDir()), size/batchSize, make([]byte, 0, 1<<20)
			feed(b, s, 1, n, newSegment(0, batchSize).batches[0])
			end := uint64(n * recordsPerBatch)
			require.NoError(b, s.Seal(b.Context(), benchSpec(0).ID, end))
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				for from := uint64(0); from < end; {
					data, err := s.Read(benchSpec(0).ID, from, end, buf)
					require.NoError(b, err)
					for batch := range record.Batches(data) {
						from = batch.End()
					}
				}
			}
		})
	}
}

func BenchmarkReadLatestBatch(b *testing.B) {
	s, buf := openOnDisk(b, b.TempDir()), make([]byte, 0, 1<<20)
	feed(b, s, 1, 50, newSegment(0, 1<<10).batches[0])
	b.ReportAllocs()
	for b.Loop() {
		if data, err := s.Read(benchSpec(0).ID, 49*recordsPerBatch, math.MaxUint64, buf); err != nil || len(data) == 0 {
			b.Fatal("the read failed")
		}
	}
}

func BenchmarkFenceLiveCopy(b *testing.B) {
	s := openOnDisk(b, b.TempDir())
	feed(b, s, b.N, b.N, newSegment(0, 1<<10).batches[0])
	b.ResetTimer()
	for i := range b.N {
		answer, err := s.Fence(b.Context(), benchSpec(i))
		require.NoError(b, err)
		require.Equal(b, store.Held, answer.State)
	}
}

// BenchmarkOpen starts a store with 10,000 open copies, whose records are all in the journal.
func BenchmarkOpen(b *testing.B) {
	const copies = 10000
	for b.Loop() {
		b.StopTimer()
		dir := b.TempDir()
		s := openOnDisk(b, dir)
		feed(b, s, copies, 4*copies, newSegment(0, 1<<10).batches[0])
		require.NoError(b, s.Close())
		b.StartTimer()
		s = openOnDisk(b, dir)
		b.StopTimer()
		require.Len(b, slices.Collect(s.Copies()), copies)
		require.NoError(b, s.Close())
		b.StartTimer()
	}
}
