package store

import (
	"context"
	"fmt"
	"sync"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/inventory"
)

// Writer appends to a copy. It is safe for concurrent use, and needs no closing.
type Writer struct {
	replica *replica
	onSync  func(end uint64, err error)

	// The rest is guarded by replica.mu. The offsets are ordered: reported <= synced <= end.
	end, synced, reported uint64
	entered               bool  // the inventory entry is durable
	refusal               error // why Append is refused
	failure               error // why no more syncs are reported
	reporting, finished   bool
}

// Create starts a copy, without waiting for the disk. It returns ErrFenced if the store has ever
// known the segment, so a copy has at most one Writer in its life, and ErrFull if the disk is.
//
// onSync gets the end of the copy's durable prefix whenever that grows. If the copy fails, it
// gets the last end again with the error, and no call follows. A fence is not a failure: appends
// that it counted are still reported. Calls come in order, outside locks, and must not block.
func (s *Store) Create(spec Spec, onSync func(end uint64, err error)) (*Writer, error) {
	r := s.acquire(spec.ID)
	defer s.release(r)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case s.closed():
		return nil, ErrClosed
	case r.entry != inventory.Entry{}:
		return nil, r.errorf(ErrFenced)
	case s.space.full.Load():
		return nil, r.errorf(ErrFull)
	}
	w := &Writer{replica: r, onSync: onSync, end: spec.Base, synced: spec.Base, reported: spec.Base}
	r.writer = w
	r.adopt(spec)
	r.replace(filedContent(summary{end: position{offset: spec.Base}}))
	r.save(inventory.Present|inventory.Journaled, 0)
	s.spawn(w.enter)
	return w, nil
}

// enter makes the inventory entry durable, which must happen before any report.
func (w *Writer) enter() {
	r := w.replica
	err := r.store.inventory.Sync()
	r.locked(func() {
		if w.entered = err == nil; !w.entered {
			r.failWriter(r.errorf(err))
		}
	})
	r.notify()
}

// Append adds stamped batches that continue at End, and whose bodies the caller has checked.
// It never blocks, and keeps nothing of the slice.
// It returns ErrFenced, ErrFull or the copy's failure, and has then added nothing.
func (w *Writer) Append(batches []byte) error {
	r := w.replica
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case w.refusal != nil:
		return w.refusal
	case r.store.closed():
		return ErrClosed
	case r.store.space.full.Load():
		return r.errorf(ErrFull)
	}
	end := w.end
	for rest := batches; len(rest) > 0; {
		b, after, err := record.Split(rest)
		if err != nil {
			return r.errorf(err)
		}
		if b.Offset() != end {
			return fmt.Errorf("segment %s continues at offset %d, but the batch begins at %d", r.id, end, b.Offset())
		}
		end, rest = b.End(), after
	}
	w.end = end
	r.extend(batches)
	r.schedule()
	return nil
}

// End is the offset after the last record appended.
func (w *Writer) End() uint64 {
	w.replica.mu.Lock()
	defer w.replica.mu.Unlock()
	return w.end
}

// notify makes the callbacks that are due. One goroutine at a time reports, which keeps the order.
func (r *replica) notify() {
	r.mu.Lock()
	damaged, spec := r.newDamage, specOf(r.id, r.entry)
	r.newDamage = false
	if w := r.writer; w != nil && !w.reporting {
		w.reporting = true
		for !w.finished && (w.failure != nil || w.entered && w.synced > w.reported) {
			if w.finished = w.failure != nil; !w.finished {
				w.reported = w.synced
			}
			end, err := w.reported, w.failure
			r.mu.Unlock()
			w.onSync(end, err)
			r.mu.Lock()
		}
		w.reporting = false
	}
	r.mu.Unlock()
	if damaged {
		r.store.cfg.OnDamage(spec)
	}
}

// WaitRoom returns once fewer than QueueBytes are waiting for a sync.
func (s *Store) WaitRoom(ctx context.Context) error {
	room := s.backlog.wait()
	if room == nil {
		return nil
	}
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return ErrClosed
	}
}

// backlog counts the bytes that are appended and not yet durable.
type backlog struct {
	limit int64

	mu    sync.Mutex
	bytes int64
	room  chan struct{} // nil while bytes is under the limit, and closed when it gets there
}

func (b *backlog) add(bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bytes += bytes
	switch over := b.bytes >= b.limit; {
	case over && b.room == nil:
		b.room = make(chan struct{})
	case !over && b.room != nil:
		close(b.room)
		b.room = nil
	}
}

func (b *backlog) wait() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.room
}

func (b *backlog) size() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes
}
