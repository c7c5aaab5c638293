package store

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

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
		next := &generation{number: p.span.Next, holds: map[ID]int64{}}
		if !p.hand(next) || !p.free(previous, next.number) {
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

// free flushes what g holds, and then gives up the files below a number.
func (p *supplier) free(g *generation, below uint64) bool {
	if !p.persist(func() error { return p.store.checkpoint(g.holds) }) {
		return false
	}
	p.span.First = below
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

// checkpoint makes each copy's file durable up to the given size.
func (s *Store) checkpoint(sizes map[ID]int64) error {
	var workers errgroup.Group
	workers.SetLimit(checkpointWorkers)
	for id, size := range sizes {
		workers.Go(func() error {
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
