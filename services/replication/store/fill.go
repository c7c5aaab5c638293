package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

// Fill fences a copy, creating it if need be, and durably brings it to at least end. fetch returns
// one or more of a peer's batches from an offset; it runs outside locks, and may reuse its buffer.
//
// A damaged copy is rebuilt in a new file, from its own intact batches and from fetch. It stays
// damaged and readable until that file has reached end.
//
// Fill returns ErrDeleted if a removal at spec.Assigned or later is recorded, ErrShort if the copy
// is sealed before end or fetch runs dry, and ErrFull once half of the reserve is gone.
func (s *Store) Fill(ctx context.Context, spec Spec, end uint64, fetch func(ctx context.Context, from uint64) ([]byte, error)) error {
	f := &filling{replica: s.acquire(spec.ID), spec: spec, end: end, source: fetch}
	defer s.release(f.replica)
	for fetched := []byte(nil); ; {
		v, err := f.step(ctx, fetched)
		switch fetched = nil; {
		case err != nil:
		case v.entry.Is(inventory.Damaged):
			err = f.rebuild(ctx, &v)
		case v.end.offset < end:
			fetched, err = f.fetch(ctx, v.end.offset)
		default:
			return s.await(ctx, s.inventory.Sync)
		}
		if err != nil {
			return err
		}
	}
}

// filling is one call of Fill. It holds the turn only in short steps, and looks at the copy anew
// in each, so any number may run at once.
type filling struct {
	*replica
	spec   Spec
	end    uint64
	source func(ctx context.Context, from uint64) ([]byte, error)
}

// step adds those of the fetched batches that the copy still lacks, and flushes it.
func (f *filling) step(ctx context.Context, fetched []byte) (view, error) {
	// The step may outlast ctx.
	fetched = slices.Clone(fetched)
	var v view
	err := f.store.visit(ctx, f.id, func(r *replica) error {
		if err := f.admit(); err != nil {
			return err
		}
		// The writer's appends are flushed first, which ends the copy's use of the journal.
		if err := errors.Join(r.load(), r.flush()); err != nil {
			return err
		}
		r.locked(func() {
			f.add(fetched)
			v = r.view()
		})
		if err := r.flush(); err != nil {
			return err
		}
		if err := r.checkFile(v.end.bytes); err != nil && !disk.Lost(err) {
			return err
		}
		r.locked(func() {
			if v = r.view(); v.end.offset >= f.end && !v.entry.Is(inventory.Damaged) {
				r.save(0, inventory.Forgotten)
			}
		})
		return nil
	})
	if err != nil {
		return view{}, err
	}
	return v, nil
}

// admit fences the copy, and makes sure that it exists under the newest assignment.
func (f *filling) admit() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch e := f.entry; {
	case e.Removed != 0 && e.Removed >= f.spec.Assigned:
		return f.errorf(ErrDeleted)
	case e.Is(inventory.Present) && e.Base != f.spec.Base:
		return fmt.Errorf("segment %s begins at offset %d here, not at %d", f.id, e.Base, f.spec.Base)
	}
	f.adopt(f.spec)
	f.save(inventory.Present, 0)
	f.fence()
	if f.entry.Is(inventory.Sealed) && f.end > f.entry.End {
		return fmt.Errorf("%w: it is sealed at offset %d, before %d", f.errorf(ErrShort), f.entry.End, f.end)
	}
	return nil
}

// add skips what another Fill has added meanwhile. It needs f.mu.
func (f *filling) add(batches []byte) {
	if f.content == nil || f.entry.Is(inventory.Damaged) {
		return
	}
	for b := range record.Batches(batches) {
		if b.Offset() == f.content.end.offset {
			f.extend(batches)
			return
		}
		batches = batches[len(b):]
	}
}

// fetch returns checked batches from an offset, none of which begins at or after the end.
func (f *filling) fetch(ctx context.Context, from uint64) ([]byte, error) {
	if f.store.space.exhausted.Load() {
		return nil, f.errorf(ErrFull)
	}
	batches, err := f.source(ctx, from)
	if err != nil {
		return nil, err
	}
	if len(batches) == 0 {
		return nil, fmt.Errorf("%w: its source ends at offset %d, before %d", f.errorf(ErrShort), from, f.end)
	}
	if _, err := record.CheckRun(batches, from); err != nil {
		return nil, fmt.Errorf("segment %s: batches fetched from offset %d: %w", f.id, from, err)
	}
	size := 0
	for b := range record.Batches(batches) {
		if b.Offset() < f.end {
			size += len(b)
		}
	}
	return batches[:size], nil
}
