package store

import (
	"context"
	"slices"

	"golang.org/x/time/rate"

	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

// Verify reads and checks all of a copy, at the bytes per second that limiter allows (nil for no
// limit), and returns how many it read. Damage marks the copy and is returned as ErrDamaged.
// A bad index is rebuilt, and is no error.
func (s *Store) Verify(ctx context.Context, id ID, limiter *rate.Limiter) (bytes uint64, err error) {
	owed := 0
	settle := func() error {
		for limiter != nil && limiter.Limit() != rate.Inf && owed > 0 {
			n := min(owed, max(limiter.Burst(), 1))
			if err := limiter.WaitN(ctx, n); err != nil {
				return err
			}
			owed -= n
		}
		owed = 0
		return ctx.Err()
	}
	pace := func(size int) error {
		bytes += uint64(size)
		if owed += size; owed < scanBytes {
			return nil
		}
		return settle()
	}
	err = s.inspect(ctx, id, func(r *replica, v *view) error { return r.verify(ctx, v, pace) })
	if err == nil {
		err = settle()
	}
	return bytes, err
}

func (r *replica) verify(ctx context.Context, v *view, pace func(int) error) error {
	if v.entry.Is(inventory.Damaged) {
		return r.errorf(ErrDamaged)
	}
	// An open descriptor would hide that the file was removed or replaced. Nor should a pass
	// over all copies push out the descriptors that readers use.
	r.store.handles.drop(r.id)
	defer r.store.handles.drop(r.id)
	found, err := r.summarise(v, pace)
	if err != nil || !v.entry.Is(inventory.Sealed) || v.end.bytes == 0 {
		return err
	}
	if _, err := r.readMark(); err != nil {
		return err
	}
	stored, err := r.storedIndex(v.end.bytes)
	if err == nil && slices.Equal(stored, found.index) || err != nil && !disk.Lost(err) {
		return err
	}
	return r.store.visit(ctx, r.id, func(*replica) error {
		if !r.outdated(v) {
			r.storeIndex(found.index, v.end.bytes)
		}
		return nil
	})
}
