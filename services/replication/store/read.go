package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/inventory"
)

// Read appends whole, verified batches to buf, from the one that holds the offset from. It takes
// none that begins at or after limit, and no more than fit in buf, but grows buf to take the first.
// It sees all that was appended, synced or not, and appends nothing at the end of the copy.
//
// The intact batches of a damaged copy can be read. ErrDamaged comes in place of the others, and
// of the end, which such a copy cannot vouch for unless it is sealed.
func (s *Store) Read(id ID, from, limit uint64, buf []byte) ([]byte, error) {
	return s.read(id, from, limit, buf, (*replica).readAt)
}

// ReadYielding is Read for those who can wait: it gives way to small appends for the use of the disk.
func (s *Store) ReadYielding(id ID, from, limit uint64, buf []byte) ([]byte, error) {
	return s.read(id, from, limit, buf, (*replica).readYielding)
}

// source is a way to read a copy's bytes.
type source func(r *replica, p []byte, at int64) (int, error)

func (s *Store) read(id ID, from, limit uint64, buf []byte, fetch source) ([]byte, error) {
	out := buf
	err := s.inspect(context.Background(), id, func(r *replica, v *view) (err error) {
		out, err = r.read(v, from, limit, buf, fetch)
		return err
	})
	if errors.Is(err, ErrDamaged) && len(out) > len(buf) {
		return out, nil
	} else if err != nil {
		return buf, err
	}
	return out, nil
}

// Seek returns the offset of the first batch appended at or after a time, or else the end.
func (s *Store) Seek(id ID, unixNanos int64) (offset uint64, err error) {
	err = s.inspect(context.Background(), id, func(r *replica, v *view) error {
		if err := r.loadIndex(v); err != nil {
			return err
		}
		near := v.index.before(func(p point) bool { return p.time >= unixNanos }, v.start())
		at, _, err := r.find(v, near, func(b record.Batch) bool { return b.Time() >= unixNanos })
		offset = at.offset
		return err
	})
	return offset, err
}

// Stat describes a copy, recovering it first if need be.
func (s *Store) Stat(id ID) (info Info, err error) {
	err = s.inspect(context.Background(), id, func(r *replica, v *view) error {
		info = Info{
			Spec: specOf(id, v.entry), End: v.end.offset, Synced: v.synced.offset, Bytes: uint64(v.end.bytes),
			Sealed: v.entry.Is(inventory.Sealed), Damaged: v.entry.Is(inventory.Damaged),
		}
		r.locked(func() { info.Fenced = r.entry.Is(inventory.Fenced) || r.writer == nil })
		return nil
	})
	return info, err
}

// read returns the batches before a fault along with its error.
func (r *replica) read(v *view, from, limit uint64, buf []byte, fetch source) ([]byte, error) {
	if from < v.entry.Base {
		return buf, fmt.Errorf("segment %s begins at offset %d, so it does not hold %d", r.id, v.entry.Base, from)
	}
	if from >= limit || from >= v.end.offset && v.endKnown() {
		return buf, nil
	}
	if err := r.loadIndex(v); err != nil {
		return buf, err
	}
	at, first, err := r.locate(v, from)
	if err != nil {
		return buf, err
	}
	size := int(v.reach(at, first, limit, cap(buf)-len(buf)) - at.bytes)
	buf = slices.Grow(buf, size)
	data := buf[len(buf) : len(buf)+size]
	n, err := fetch(r, data, at.bytes)
	if n < size {
		err = cmp.Or(err, io.ErrUnexpectedEOF)
	}

	for data = data[:n]; len(data) >= record.HeaderSize && at.offset < limit; {
		b := record.Batch(data)
		if err := checkHeader(b, at); err != nil {
			return buf, err
		}
		if b.Size() > len(data) {
			break
		}
		if b, data = b[:b.Size()], data[b.Size():]; b.Check() != nil {
			return buf, faultAt(at, record.ErrChecksum)
		}
		buf, at = buf[:len(buf)+len(b)], at.after(b)
	}
	return buf, err
}

// endKnown reports whether nothing can lie past the view's end.
func (v *view) endKnown() bool { return v.entry.Is(inventory.Sealed) || !v.entry.Is(inventory.Damaged) }

// reach is how far to read from a position, whose batch has the size first.
func (v *view) reach(at position, first int, limit uint64, room int) int64 {
	stop := v.end.bytes
	if i := v.index.first(func(p point) bool { return p.offset >= limit }); i < len(v.index) {
		stop = v.index[i].bytes
	}
	if most := at.bytes + int64(room); most < stop {
		// Stopping at a point reads nothing in vain, and spares the next read a search.
		stop = most
		if p := v.index.before(func(p point) bool { return p.bytes > most }, at); p != at {
			stop = p.bytes
		}
	}
	return max(stop, at.bytes+int64(first))
}

func (r *replica) loadIndex(v *view) (err error) {
	if v.entry.Is(inventory.Sealed) {
		v.index, err = r.sealedIndex(v)
	}
	return err
}

// locate finds the batch that holds an offset, and its size.
func (r *replica) locate(v *view, offset uint64) (at position, size int, err error) {
	near := v.latest
	if offset < near.offset || !v.endKnown() {
		past := func(p point) bool { return p.offset > offset }
		near = v.bridges.before(past, v.index.before(past, v.start()))
	}
	return r.find(v, near, func(b record.Batch) bool { return b.End() > offset })
}

// find walks from a position to the first batch whose header is wanted, or else to the end.
func (r *replica) find(v *view, from position, wanted func(record.Batch) bool) (at position, size int, err error) {
	scratch, _ := r.store.scratch.Get().(*stretch)
	defer r.store.scratch.Put(scratch)
	// The first batch is often the one, so only its header is read to begin with.
	scan := scanner{read: r.readAt, at: from, limit: v.end.bytes, buf: scratch[:record.HeaderSize]}
	for ; scan.more(); scan.buf = scratch[:] {
		b, err := scan.header()
		if err != nil {
			return scan.at, 0, err
		}
		if wanted(b) {
			return scan.at, b.Size(), nil
		}
		scan.seek(scan.at.after(b))
	}
	if !v.endKnown() {
		return scan.at, 0, r.errorf(ErrDamaged)
	}
	return scan.at, 0, nil
}
