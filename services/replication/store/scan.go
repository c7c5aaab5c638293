package store

import (
	"cmp"
	"fmt"
	"io"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
)

// scanBytes is how much a pass over a whole copy reads at a time.
const scanBytes = 1 << 20

// stretch is room for the headers of all the batches between two points of an index.
type stretch [strideBytes + record.HeaderSize]byte

// scanner walks the batches of a copy. Faults in them are errors that satisfy disk.Lost.
type scanner struct {
	read   func(p []byte, at int64) (int, error)
	at     position
	limit  int64
	buf    []byte
	window []byte // the part of buf that begins at at
}

func newScanner(read func([]byte, int64) (int, error), from position, limit int64) *scanner {
	return &scanner{read: read, at: from, limit: limit, buf: make([]byte, max(min(limit-from.bytes, scanBytes), 0))}
}

func (s *scanner) more() bool { return s.at.bytes < s.limit }

// header checks the header of the batch at s.at. It is valid until the next read.
func (s *scanner) header() (record.Batch, error) {
	if err := s.fill(record.HeaderSize); err != nil {
		return nil, err
	}
	b := record.Batch(s.window)
	if err := checkHeader(b, s.at); err != nil {
		return nil, err
	}
	if s.at.after(b).bytes > s.limit {
		return nil, faultAt(s.at, record.ErrShort)
	}
	return b, nil
}

// next checks the whole batch at s.at, and moves past it.
func (s *scanner) next() (record.Batch, error) {
	b, err := s.header()
	if err != nil {
		return nil, err
	}
	size := b.Size()
	if err := s.fill(size); err != nil {
		return nil, err
	}
	b = s.window[:size]
	if err := b.Check(); err != nil {
		return nil, faultAt(s.at, err)
	}
	s.seek(s.at.after(b))
	return b, nil
}

// seek moves forward to a position.
func (s *scanner) seek(to position) {
	s.window = s.window[min(to.bytes-s.at.bytes, int64(len(s.window))):]
	s.at = to
}

func (s *scanner) fill(size int) error {
	if len(s.window) >= size {
		return nil
	}
	if size > len(s.buf) {
		s.buf = make([]byte, size)
	}
	n, err := s.read(s.buf[:max(min(int64(len(s.buf)), s.limit-s.at.bytes), 0)], s.at.bytes)
	if s.window = s.buf[:n]; n < size {
		return fmt.Errorf("batch at offset %d: %w", s.at.offset, cmp.Or(err, io.ErrUnexpectedEOF))
	}
	return nil
}

// checkHeader verifies that b begins with the header of the batch that belongs at a position.
func checkHeader(b record.Batch, at position) error {
	if err := b.CheckHeader(); err != nil {
		return faultAt(at, err)
	}
	if b.Offset() != at.offset {
		return faultAt(at, fmt.Errorf("it claims offset %d", b.Offset()))
	}
	return nil
}

func faultAt(at position, cause error) error {
	return fmt.Errorf("batch at offset %d: %w: %w", at.offset, disk.ErrCorrupt, cause)
}

// summarise checks every batch of a view, calling pace, if not nil, with the size of each.
// After an error the summary covers the batches before it.
func (r *replica) summarise(v *view, pace func(bytes int) error) (summary, error) {
	s := summary{end: v.start()}
	for scan := newScanner(r.readAt, s.end, v.end.bytes); scan.more(); {
		b, err := scan.next()
		if err == nil && pace != nil {
			err = pace(len(b))
		}
		if err != nil {
			return s, err
		}
		s.observe(b)
	}
	return s, nil
}
