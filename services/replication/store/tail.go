package store

import "slices"

// maxChunkBytes bounds the room that a tail keeps for appends to come.
const maxChunkBytes = 64 << 10

// tail is the last bytes of a copy, in memory. Bytes never change once they are in it.
type tail struct {
	start  int64 // the position of the first byte
	size   int64
	chunks [][]byte
}

// keep adds data without copying it.
func (t *tail) keep(data []byte) {
	t.chunks = append(t.chunks, slices.Clip(data))
	t.size += int64(len(data))
}

// copyIn adds a copy of data, so that a small append does not pin the message it came in.
func (t *tail) copyIn(data []byte) {
	t.size += int64(len(data))
	if len(t.chunks) > 0 {
		last := &t.chunks[len(t.chunks)-1]
		fits := min(len(data), cap(*last)-len(*last))
		*last, data = append(*last, data[:fits]...), data[fits:]
	}
	if len(data) > 0 {
		t.chunks = append(t.chunks, append(make([]byte, 0, max(len(data), int(min(t.size, maxChunkBytes)))), data...))
	}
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
func (t *tail) drop(to int64) {
	n, whole := to-t.start, 0
	t.start, t.size = to, t.size-n
	for ; whole < len(t.chunks) && int64(len(t.chunks[whole])) <= n; whole++ {
		n -= int64(len(t.chunks[whole]))
	}
	if t.chunks = slices.Delete(t.chunks, 0, whole); n > 0 {
		t.chunks[0] = t.chunks[0][n:]
	}
}
