package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/pkg/record"
)

// source makes incompressible records, and keeps enough about them to tell later whether
// exactly those were stored. It is safe for concurrent use.
type source struct {
	size    int
	pool    []byte
	written atomic.Int64
}

func newSource(size int) *source {
	s := &source{size: size, pool: make([]byte, max(1, 8<<20/size)*size)}
	rand.Read(s.pool)
	return s
}

func (s *source) at(i int64) []byte { return s.pool[int(i)*s.size%len(s.pool):][:s.size] }

// next is a record that must then be stored.
func (s *source) next() []byte { return s.at(s.written.Add(1) - 1) }

// until gives records while more, which is asked now and then, allows it.
func (s *source) until(more func() bool) func() []byte {
	every, calls := max(1, 64<<10/s.size), 0
	return func() []byte {
		if calls++; calls%every == 0 && !more() {
			return nil
		}
		return s.next()
	}
}

// verify reads the topics back, and fails unless they hold the records that were made, each once.
func (s *source) verify(ctx context.Context, c connection, topics []string) error {
	var stored, sum atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, topic := range topics {
		group.Go(func() error {
			n, err := c.count(ctx, topic)
			if stored.Add(int64(n)); err != nil || n == 0 {
				return err
			}
			return c.read(ctx, topic, n, nil, func(value []byte) { sum.Add(int64(record.Checksum(value))) })
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	var want int64
	for i := range s.written.Load() {
		want += int64(record.Checksum(s.at(i)))
	}
	if stored.Load() != s.written.Load() || sum.Load() != want {
		return fmt.Errorf("%d records with checksum %x were acknowledged, but %d with checksum %x are stored", s.written.Load(), want, stored.Load(), sum.Load())
	}
	return nil
}

// take gives n records.
func (s *source) take(n int) func() []byte {
	return func() []byte {
		if n--; n < 0 {
			return nil
		}
		return s.next()
	}
}
