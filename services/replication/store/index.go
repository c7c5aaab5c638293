package store

import (
	"context"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
)

const (
	// strideBytes is the least distance between two points of an index.
	strideBytes = 64 << 10
	pointSize   = 24
)

// position is a boundary between batches.
type position struct {
	offset uint64
	bytes  int64
}

func (p position) after(b record.Batch) position {
	return position{offset: b.End(), bytes: p.bytes + int64(b.Size())}
}

// point is where a batch begins, and its append time.
type point struct {
	position
	time int64
}

// index is points in rising order. Every batch begins within a stride of one, or of the start.
// It only grows, so a reader may keep a slice of it without a lock.
type index []point

func (x index) note(at position, time int64) index {
	var last int64
	if len(x) > 0 {
		last = x[len(x)-1].bytes
	}
	if at.bytes-last < strideBytes {
		return x
	}
	return append(x, point{position: at, time: time})
}

// first returns the number of the first point that is past, or len(x).
func (x index) first(past func(point) bool) int {
	return sort.Search(len(x), func(i int) bool { return past(x[i]) })
}

// before returns the last point that is not past, unless floor is further on.
func (x index) before(past func(point) bool, floor position) position {
	if i := x.first(past); i > 0 && x[i-1].bytes > floor.bytes {
		return x[i-1].position
	}
	return floor
}

// indexSum binds an index to its segment and that segment's size.
func (r *replica) indexSum(points []byte, size int64) uint32 {
	return record.Checksum(points) ^ record.Checksum(binary.LittleEndian.AppendUint64([]byte(r.id.String()), uint64(size)))
}

// storeIndex writes the index of a sealed copy. It needs the turn. An index can be made again
// from the batches, so failing to store one fails nothing else.
func (r *replica) storeIndex(x index, size int64) {
	if size <= strideBytes {
		return
	}
	le := binary.LittleEndian
	body := make([]byte, 0, len(x)*pointSize+4)
	for _, p := range x {
		body = le.AppendUint64(le.AppendUint64(le.AppendUint64(body, p.offset), uint64(p.bytes)), uint64(p.time))
	}
	body = le.AppendUint32(body, r.indexSum(body, size))
	draft, err := r.store.disk.Draft(disk.Index, r.tag())
	if err == nil {
		defer draft.Discard()
		_ = draft.Write(0, body)
		err = draft.Install(r.indexPath(), int64(len(body)))
	}
	if err != nil {
		r.store.cfg.Logger.Warn("could not store the index of a segment", "segment", r.id.String(), "error", err)
	}
}

// storedIndex reads the index of a sealed copy. A copy within one stride needs none.
func (r *replica) storedIndex(size int64) (index, error) {
	if size <= strideBytes {
		return nil, nil
	}
	body, err := r.store.disk.ReadMarked(r.indexPath(), disk.Index)
	if err != nil {
		return nil, err
	}
	le, n := binary.LittleEndian, len(body)-4
	if len(body)%pointSize != 4 || le.Uint32(body[n:]) != r.indexSum(body[:n], size) {
		return nil, disk.ErrCorrupt
	}
	x := make(index, 0, n/pointSize)
	for p := range slices.Chunk(body[:n], pointSize) {
		x = append(x, point{position{le.Uint64(p), int64(le.Uint64(p[8:]))}, int64(le.Uint64(p[16:]))})
	}
	return x, nil
}

// sealedIndex returns the index of a sealed copy, which stays in memory while its file is open.
func (r *replica) sealedIndex(v *view) (index, error) {
	if v.end.bytes <= strideBytes {
		return nil, nil
	}
	h, err := r.store.handles.open(r)
	if err != nil {
		return nil, err
	}
	defer r.store.handles.release(h)
	if x := h.index.Load(); x != nil {
		return *x, nil
	}
	x, err := r.storedIndex(v.end.bytes)
	if disk.Lost(err) {
		err = r.store.visit(context.Background(), r.id, func(*replica) (err error) {
			x, err = r.rebuildIndex(v)
			return err
		})
	}
	if err == nil {
		h.index.Store(&x)
	}
	return x, err
}

// rebuildIndex makes a sealed copy's index from its batches, as far as they are intact.
// It needs the turn.
func (r *replica) rebuildIndex(v *view) (index, error) {
	if r.outdated(v) {
		return nil, disk.ErrCorrupt
	}
	if x, err := r.storedIndex(v.end.bytes); err == nil {
		return x, nil // another reader was first
	}
	s, err := r.summarise(v, nil)
	if err == nil {
		r.storeIndex(s.index, v.end.bytes)
	} else if !disk.Lost(r.blame(err)) {
		return nil, err
	}
	return s.index, nil
}
