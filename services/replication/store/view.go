package store

import (
	"context"
	"io"

	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

// view is a copy at one moment, for use without its lock.
type view struct {
	entry               inventory.Entry
	epoch               uint64
	end, synced, latest position
	index, bridges      index
}

func (v *view) start() position { return position{offset: v.entry.Base} }

// view describes a copy that is sealed or recovered. A sealed one's index is left out. It needs r.mu.
func (r *replica) view() view {
	v := view{entry: r.entry, epoch: r.epoch, bridges: r.bridges}
	if c := r.content; c != nil {
		v.end, v.synced, v.latest, v.index = c.end, c.synced, c.latest, c.index
	} else {
		v.end = position{offset: r.entry.End, bytes: r.entry.Bytes}
		v.synced, v.latest = v.end, v.end
	}
	return v
}

func (r *replica) outdated(v *view) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.epoch != v.epoch
}

// inspect runs look on a view of a copy. If look meets lost data, the copy is marked as damaged,
// unless it has meanwhile been replaced or deleted: then inspect starts again.
func (s *Store) inspect(ctx context.Context, id ID, look func(*replica, *view) error) error {
	r := s.acquire(id)
	defer s.release(r)
	for !s.closed() {
		r.mu.Lock()
		v, unrecovered := r.view(), r.unrecovered()
		r.mu.Unlock()
		if !v.entry.Is(inventory.Present) {
			return r.errorf(ErrNotFound)
		}
		var err error
		if unrecovered {
			err = s.visit(ctx, id, (*replica).load)
		} else if err = look(r, &v); disk.Lost(err) {
			err = s.judge(ctx, id, &v, err)
		} else {
			return err
		}
		if err != nil {
			return err
		}
	}
	return ErrClosed
}

// judge blames the copy for a fault met in a view, and returns nil if the view is outdated.
// Taking the turn waits out whoever is replacing or removing the file.
func (s *Store) judge(ctx context.Context, id ID, v *view, fault error) error {
	return s.visit(ctx, id, func(r *replica) error {
		if r.outdated(v) {
			return nil
		}
		return r.blame(fault)
	})
}

// readAt reads the copy's bytes, wherever they are.
func (r *replica) readAt(p []byte, at int64) (int, error) {
	var fromTail int
	r.mu.Lock()
	if c := r.content; c != nil {
		p = p[:max(min(int64(len(p)), c.end.bytes-at), 0)]
		if split := max(c.tail.start-at, 0); split < int64(len(p)) {
			c.tail.read(p[split:], at+split)
			p, fromTail = p[:split], len(p)-int(split)
		}
	}
	r.mu.Unlock()
	n, err := r.readFile(p, at)
	if err != nil {
		return n, err
	}
	return n + fromTail, nil
}

// readFile fills p from the body of the copy's file.
func (r *replica) readFile(p []byte, at int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	h, err := r.store.handles.open(r)
	if err != nil {
		return 0, err
	}
	defer r.store.handles.release(h)
	n, err := h.file.ReadAt(p, disk.HeaderSize+at)
	if n == len(p) && err == io.EOF { //nolint:errorlint // io.ReaderAt allows exactly this
		err = nil
	}
	return n, err
}
