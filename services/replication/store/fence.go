package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

// Fence durably stops the store taking a segment's appends, whether or not it has a copy, and
// answers with what it holds. An Append that races it is either refused or counted.
//
// A copy that was written in this boot answers from memory, so damage within its file shows
// only once something has read it. A copy whose write or sync failed answers Unknown until the
// store has rewritten it, which it does by itself when the disk works again.
func (s *Store) Fence(ctx context.Context, spec Spec) (Answer, error) {
	r := s.acquire(spec.ID)
	r.locked(func() {
		if r.entry == (inventory.Entry{}) {
			r.adopt(spec)
		}
		r.fence()
	})
	s.release(r)

	var answer Answer
	err := s.change(ctx, spec.ID, func(r *replica) (err error) {
		answer, err = r.answer()
		return err
	})
	if err != nil {
		return unknown(spec.Base), err
	}
	return answer, nil
}

func unknown(base uint64) Answer { return Answer{State: Unknown, End: base, Ledger: &record.Ledger{}} }

// answer syncs a fenced copy, and says what it holds. It needs the turn.
func (r *replica) answer() (Answer, error) {
	if err := r.load(); err != nil {
		return Answer{}, err
	}
	r.mu.Lock()
	v, c := r.view(), r.content
	failed := c != nil && c.failed != nil
	r.mu.Unlock()

	answer := unknown(v.entry.Base)
	var held summary
	var err error
	switch {
	case failed || v.entry.Is(inventory.Damaged|inventory.Forgotten):
		return answer, nil
	case !v.entry.Is(inventory.Present):
		answer.State = Empty
		return answer, nil
	case c == nil:
		held, err = r.summarise(&v, nil)
		err = r.blame(err)
	case v.synced != v.end && r.flush() != nil:
		return answer, nil
	default:
		// With the turn held and the writer refused, nothing changes these.
		held, err = c.summary, r.checkFile(c.tail.start)
	}
	if err != nil && !disk.Lost(err) {
		return answer, r.errorf(err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entry.Is(inventory.Damaged) {
		return answer, nil
	}
	r.entry.Bytes = held.end.bytes
	r.save(0, 0)
	return Answer{
		State: Held, End: held.end.offset, Bytes: uint64(held.end.bytes), LastTime: held.lastTime,
		Torn: r.entry.Is(inventory.Torn), Ledger: held.ledger.Clone(),
	}, nil
}

// Seal records a segment's committed end. What the copy holds beyond it is never read again.
// It returns ErrShort or ErrDamaged if the copy does not hold the end; with no copy at all, the
// error is ErrNotFound as well. The copy is fenced in any case.
func (s *Store) Seal(ctx context.Context, id ID, end uint64) error {
	return s.change(ctx, id, func(r *replica) error { return r.seal(end) })
}

func (r *replica) seal(end uint64) error {
	var entry inventory.Entry
	r.locked(func() {
		if r.entry != (inventory.Entry{}) {
			r.fence()
		}
		entry = r.entry
	})
	if !entry.Is(inventory.Present) && (!entry.Is(inventory.Fenced) || entry.Is(inventory.Forgotten) || end != entry.Base) {
		return fmt.Errorf("%w: %w", r.errorf(ErrShort), ErrNotFound)
	}
	if err := errors.Join(r.load(), r.flush()); err != nil {
		return err
	}
	var v view
	r.locked(func() { v = r.view() })
	switch {
	case v.entry.Is(inventory.Sealed) && end != v.end.offset:
		return fmt.Errorf("segment %s is sealed at offset %d, and cannot be sealed at %d", r.id, v.end.offset, end)
	case v.entry.Is(inventory.Damaged):
		return r.errorf(ErrDamaged)
	case !entry.Is(inventory.Present):
		v.end = v.start()
	case end > v.end.offset:
		return fmt.Errorf("%w: it ends at offset %d, not %d", r.errorf(ErrShort), v.end.offset, end)
	case end < v.end.offset:
		at, _, err := r.locate(&v, end)
		if err != nil {
			return r.blame(err)
		}
		if at.offset != end {
			return fmt.Errorf("segment %s cannot be sealed at offset %d, where no batch begins", r.id, end)
		}
		v.end = at
	}
	if err := r.checkFile(v.end.bytes); err != nil || v.entry.Is(inventory.Sealed) {
		return err
	}

	r.storeIndex(v.index[:v.index.first(func(p point) bool { return p.bytes >= v.end.bytes })], v.end.bytes)
	r.locked(func() {
		r.replace(nil)
		r.entry.End, r.entry.Bytes = end, v.end.bytes
		r.save(inventory.Present|inventory.Sealed, inventory.Journaled|inventory.Torn|inventory.Forgotten)
	})
	r.store.handles.drop(r.id)
	return nil
}

// Delete removes a copy on the strength of a removal at a metadata version, unless the copy was
// assigned at that version or later. It leaves a tombstone even if there was no copy.
func (s *Store) Delete(ctx context.Context, id ID, version uint64) error {
	return s.change(ctx, id, func(r *replica) error {
		r.mu.Lock()
		if version <= r.entry.Assigned {
			r.mu.Unlock()
			return nil
		}
		r.failWriter(fmt.Errorf("%w: %w", r.errorf(ErrFenced), ErrDeleted))
		r.replace(nil)
		r.newDamage = false
		r.entry = inventory.Entry{Base: r.entry.Base, Assigned: r.entry.Assigned, Removed: max(version, r.entry.Removed)}
		r.save(inventory.Fenced|inventory.Forgotten, 0)
		r.mu.Unlock()

		// The files go before the tombstone is synced, because on a full disk that may need
		// their space. A crash in between leaves a damaged copy, and the removal unconfirmed.
		err := errors.Join(s.disk.Remove(r.path()), s.disk.Remove(r.indexPath()))
		s.handles.drop(id)
		s.space.stale.Raise()
		return errors.Join(err, s.disk.SyncDir(s.cfg.FS.PathDir(r.path())))
	})
}

// RaiseHorizon tells the store that a topic's segments below a number are gone for good, which
// lets it merge their tombstones. It deletes no copy.
func (s *Store) RaiseHorizon(topic, horizon uint64) { s.inventory.RaiseHorizon(topic, horizon) }
