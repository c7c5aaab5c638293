package store

import (
	"slices"

	"github.com/braid/braid/internal/buffers"
)

const (
	// maxSpareBytes bounds the room that a tail keeps for appends to come.
	maxSpareBytes = 64 << 10
	maxChunkBytes = 1 << 20
)

// tail is the last bytes of a copy, in memory. Only drop moves or frees them.
type tail struct {
	start  int64 // the position of the first byte
	size   int64
	chunks [][]byte
	// dropped is how much of the first chunk lies before start.
	dropped int
}

// add appends a copy of data.
func (t *tail) add(data []byte, pool *buffers.Pool) {
	spare := int(min(t.size/2, maxSpareBytes))
	t.size += int64(len(data))
	for len(data) > 0 {
		if n := len(t.chunks); n == 0 || len(t.chunks[n-1]) == cap(t.chunks[n-1]) {
			t.chunks = append(t.chunks, pool.Get(min(max(len(data), spare), maxChunkBytes)))
		}
		last := &t.chunks[len(t.chunks)-1]
		fits := min(len(data), cap(*last)-len(*last))
		*last, data = append(*last, data[:fits]...), data[fits:]
	}
}

// pieces is the bytes that the tail has now. They are valid until the next drop.
func (t *tail) pieces() [][]byte {
	pieces := slices.Clone(t.chunks)
	if len(pieces) > 0 {
		pieces[0] = pieces[0][t.dropped:]
	}
	return pieces
}

// read fills p from a position. The tail must hold all of it.
func (t *tail) read(p []byte, at int64) {
	i, start := len(t.chunks), t.start+t.size
	for start > at {
		i--
		start -= int64(len(t.chunks[i]))
	}
	for skip := at - start; len(p) > 0; i, skip = i+1, 0 {
		p = p[copy(p, t.chunks[i][skip:]):]
	}
}

// drop forgets what lies before a position.
func (t *tail) drop(to int64, pool *buffers.Pool) {
	t.dropped += int(to - t.start)
	t.start, t.size = to, t.size-(to-t.start)
	spent := 0
	for ; spent < len(t.chunks) && len(t.chunks[spent]) <= t.dropped; spent++ {
		t.dropped -= len(t.chunks[spent])
		pool.Put(t.chunks[spent])
	}
	t.chunks = slices.Delete(t.chunks, 0, spent)
	// A few bytes that came during a flush must not hold on to the large chunk that they came into.
	if len(t.chunks) > 0 && t.dropped > len(t.chunks[0])/2 {
		rest := t.chunks[0][t.dropped:]
		moved := append(pool.Get(len(rest)), rest...)
		pool.Put(t.chunks[0])
		t.chunks[0], t.dropped = moved, 0
	}
}
