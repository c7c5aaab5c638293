package store

import (
	"context"
	"math"
	"slices"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

// rebuild writes a damaged copy anew, and swaps the new file in unless the copy has meanwhile
// been replaced. It fetches only what the copy has lost or never had.
func (f *filling) rebuild(ctx context.Context, v *view) error {
	if f.store.space.exhausted.Load() {
		return f.errorf(ErrFull)
	}
	if !f.store.begin() {
		return ErrClosed
	}
	defer f.store.tasks.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(f.store.life, cancel)()

	limit := int64(math.MaxInt64)
	if v.entry.Is(inventory.Sealed) {
		f.end, limit = v.end.offset, v.end.bytes
	}
	draft, err := f.store.disk.Draft(disk.Segment, f.tag())
	if err != nil {
		return f.errorf(err)
	}
	defer draft.Discard()

	built := summary{end: v.start()}
	var unwritten []byte
	write := func() error {
		f.store.space.consume(int64(len(unwritten)))
		err := draft.Write(built.end.bytes-int64(len(unwritten)), unwritten)
		unwritten = unwritten[:0]
		return err
	}
	for own := newScanner(f.readAt, built.end, limit); own.more(); {
		batches, err := own.next()
		fetched := disk.Lost(err)
		if fetched && built.end.offset >= f.end {
			break
		} else if fetched {
			batches, err = f.fetch(ctx, built.end.offset)
		}
		if err != nil {
			return err
		}
		for b := range record.Batches(batches) {
			built.observe(b)
		}
		if unwritten = append(unwritten, batches...); fetched {
			own.seek(built.end)
			f.bridge(v, built.end)
		}
		if len(unwritten) < scanBytes {
			continue
		}
		if err := write(); err != nil {
			return f.errorf(err)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	_ = write()
	if err := draft.Sync(); err != nil { // before taking the turn, which a fence waits for
		return f.errorf(err)
	}
	return f.store.exclusive(ctx, f.id, func(r *replica) error { return r.swap(v, draft, built) })
}

// bridge lets readers reach the batches after a damaged header. Two copies that are damaged in
// turn could not otherwise mend each other.
func (r *replica) bridge(v *view, at position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := r.bridges.first(func(p point) bool { return p.bytes >= at.bytes })
	if r.epoch == v.epoch && (i == len(r.bridges) || r.bridges[i].position != at) {
		r.bridges = slices.Insert(slices.Clone(r.bridges), i, point{position: at})
	}
}

// swap makes a rebuilt file the copy. It needs the turn.
func (r *replica) swap(v *view, draft *disk.File, built summary) error {
	if r.outdated(v) {
		return nil
	}
	c := filedContent(built)
	if v.entry.Is(inventory.Sealed) {
		c = nil
		r.storeIndex(built.index, built.end.bytes)
	}
	if err := r.install(draft, built.end.bytes); err != nil {
		return r.errorf(err)
	}
	r.locked(func() {
		r.replace(c)
		r.entry.Bytes = built.end.bytes
		r.save(inventory.Filed, inventory.Damaged|inventory.Journaled|inventory.Torn)
	})
	return nil
}
