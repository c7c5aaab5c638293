package store

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/services/replication/store/inventory"
	"github.com/braid/braid/services/replication/store/journal"
)

// checkpointWorkers is how many copies a checkpoint flushes at once. The file system merges
// syncs that overlap, and the rest of the disk slots stay free for appends and fences.
const checkpointWorkers = diskSlots / 2

// generation is one use of a journal file. It belongs to the committer from when that takes
// it until it takes the next.
type generation struct {
	number uint64
	writer *journal.Writer
	holds  map[ID]int64 // how far the entries of each copy reach
	failed bool

	// withheld is how much of the file must stay unused for now. It shrinks as the generation
	// before is flushed, so that appends which outrun a checkpoint slow to its pace. They would
	// otherwise fill the file, and stand still until the checkpoint ends.
	withheld atomic.Int64
	released notify.Signal
}

func (g *generation) release(bytes int64) {
	g.withheld.Add(-bytes)
	g.released.Raise()
}

// supplier keeps an empty journal file ready for the committer, and frees each one that the
// committer has finished with. Its methods return false once the store is closing.
type supplier struct {
	store  *Store
	spares chan<- *generation
	span   inventory.Span
}

// run starts with a generation that stands for all the files of earlier boots.
func (p *supplier) run(previous *generation) {
	// No file may be reused on the word of a span that is only in the page cache.
	if p.span = p.store.inventory.Journal(); !p.persist(p.record) {
		return
	}
	for {
		next := &generation{number: p.span.Next, holds: map[ID]int64{}, released: notify.NewSignal()}
		next.withheld.Store(p.store.cfg.JournalBytes * 3 / 4)
		if !p.hand(next) || !p.free(previous, next) {
			return
		}
		previous = next
	}
}

// hand makes g's file, and waits for the committer to take it.
func (p *supplier) hand(g *generation) bool {
	if !p.persist(func() (err error) {
		g.writer, err = p.store.journal.Begin(g.number, p.span.First)
		return err
	}) {
		return false
	}
	if p.span.Next++; p.persist(p.record) {
		select {
		case p.spares <- g:
			return true
		case <-p.store.life.Done():
		}
	}
	g.writer.Close()
	return false
}

// free flushes what g holds, and then gives up the files before the next.
func (p *supplier) free(g, next *generation) bool {
	if len(g.holds) <= checkpointWorkers { // so few are flushed all at once, and set no pace
		next.release(p.store.cfg.JournalBytes)
	}
	share := max(next.withheld.Load(), 0) / int64(max(len(g.holds), 1))
	if !p.persist(func() error {
		defer next.release(p.store.cfg.JournalBytes) // a checkpoint that fails sets no pace
		return p.store.checkpoint(g.holds, func() { next.release(share) })
	}) {
		return false
	}
	p.span.First = next.number
	return p.persist(p.record) && (!g.failed || p.persist(func() error { return p.store.journal.Remove(g.number) }))
}

func (p *supplier) record() error {
	p.store.inventory.SetJournal(p.span)
	return p.store.inventory.Sync()
}

// persist repeats a step until it succeeds. Meanwhile the committer gets nil for a file,
// so that appends do not wait for a journal that may never come.
func (p *supplier) persist(step func() error) bool {
	for !p.store.closed() {
		err := step()
		if err == nil {
			return true
		}
		p.store.cfg.Logger.Debug("journal is unavailable", "error", err)
		for retry := time.After(monitorInterval); retry != nil; {
			select {
			case p.spares <- nil:
			case <-retry:
				retry = nil
			case <-p.store.life.Done():
				return false
			}
		}
	}
	return false
}

// checkpoint makes each copy's file durable up to the given size, and calls step after each.
func (s *Store) checkpoint(sizes map[ID]int64, step func()) error {
	var workers errgroup.Group
	workers.SetLimit(checkpointWorkers)
	for id, size := range sizes {
		workers.Go(func() error {
			defer step()
			if s.closed() {
				return ErrClosed
			}
			return s.exclusive(context.Background(), id, func(r *replica) error {
				if err := r.load(); err != nil {
					return err
				}
				var due bool
				r.locked(func() { due = r.content != nil && r.content.tail.start < size })
				if !due {
					return nil
				}
				return r.flush()
			})
		})
	}
	return workers.Wait()
}
