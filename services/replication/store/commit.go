package store

import (
	"sync"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/services/replication/store/inventory"
)

const (
	// maxCommitBytes bounds one write to the journal.
	maxCommitBytes = 4 << 20
	// tailFactor is how many times largeBytes a tail grows to before it is flushed. That
	// spreads out the writing of a busy copy, which would otherwise all fall to a checkpoint.
	tailFactor = 8
	// A journal file is given up early unless it holds this many copies. Its length only serves
	// to spread the cost of flushing them, and a short one is soon reused, which is quicker.
	busyCopies = 8
)

// commitQueue holds the copies that have small appends for the journal.
type commitQueue struct {
	wake notify.Signal

	mu       sync.Mutex
	replicas []*replica
}

func (q *commitQueue) push(r *replica) {
	q.mu.Lock()
	q.replicas = append(q.replicas, r)
	q.mu.Unlock()
	q.wake.Raise()
}

// swap takes the queue, and leaves it the memory of an earlier one.
func (q *commitQueue) swap(spent []*replica) []*replica {
	clear(spent)
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := q.replicas
	q.replicas = spent[:0]
	return taken
}

// schedule sends the copy's unsynced bytes on their way. It needs r.mu.
func (r *replica) schedule() {
	c, large := r.content, r.store.largeBytes
	if c == nil || c.failed != nil {
		return
	}
	if c.unsynced() >= large || c.tail.size >= tailFactor*large {
		r.startFlush()
	}
	if !c.queued && r.journalable() {
		c.queued = true
		r.store.commits.push(r)
	}
}

// journalable reports whether the copy's unsynced bytes belong in the journal. It needs r.mu.
// An entry always starts at the synced end, so it never depends on a flush that may yet fail.
func (r *replica) journalable() bool {
	c := r.content
	return c.failed == nil && r.entry.Is(inventory.Journaled) && c.unsynced() > 0 && c.unsynced() < r.store.largeBytes
}

// staged is a copy's part in a commit.
type staged struct {
	replica *replica
	epoch   uint64
	end     position
}

// committer is the journal's one writer. Whatever gathers during a commit goes in the next.
type committer struct {
	store   *Store
	spares  <-chan *generation
	current *generation // nil while there is no file to write
	parts   []staged
}

func (m *committer) run() {
	defer m.retire()
	// Taking a file is what lets those of earlier boots be freed, so it does not wait for work.
	m.take()
	for taken := []*replica(nil); ; {
		select {
		case <-m.store.commits.wake:
		case <-m.store.life.Done():
			return
		}
		taken = m.store.commits.swap(taken)
		for waiting := taken; len(waiting) > 0; {
			if m.current == nil && !m.take() {
				bypassJournal(waiting)
				break
			}
			if !m.keepPace() {
				return
			}
			waiting = m.stage(waiting)
			if m.commit(); m.current.failed || m.current.writer.Full() {
				m.retire()
			} else if m.current.writer.Size() > int64(len(m.current.holds))*m.store.cfg.JournalBytes/busyCopies {
				m.moveOn()
			}
		}
	}
}

// take waits for an empty file, and reports whether there is one to be had.
func (m *committer) take() bool {
	select {
	case m.current = <-m.spares:
	case <-m.store.life.Done():
	}
	return m.current != nil
}

// keepPace waits until the file has room that is not withheld. It reports false if the store closes.
func (m *committer) keepPace() bool {
	for g := m.current; g.writer.Size()+g.withheld.Load() > m.store.cfg.JournalBytes; {
		select {
		case <-g.released:
		case <-m.store.life.Done():
			return false
		}
	}
	return true
}

// moveOn takes the next file if it is ready.
func (m *committer) moveOn() {
	select {
	case next := <-m.spares:
		if next != nil {
			m.retire()
			m.current = next
		}
	default:
	}
}

func (m *committer) retire() {
	if m.current != nil {
		m.current.writer.Close()
		m.current = nil
	}
}

// bypassJournal has each copy sync its own file, for as long as there is no journal.
func bypassJournal(replicas []*replica) {
	for _, r := range replicas {
		r.locked(func() {
			if r.content != nil {
				r.content.queued = false
				r.startFlush()
			}
		})
	}
}

// stage adds an entry for each waiting copy that fits in one commit, and returns the others.
func (m *committer) stage(waiting []*replica) []*replica {
	g := m.current
	for ; len(waiting) > 0 && !g.writer.Full() && g.writer.Staged() < maxCommitBytes; waiting = waiting[1:] {
		r := waiting[0]
		r.mu.Lock()
		if c := r.content; c != nil {
			if c.queued = false; r.journalable() {
				at := c.synced.bytes
				g.writer.Add(r.id.Topic, r.id.Segment, at, int(c.unsynced()), func(p []byte) { c.tail.read(p, at) })
				g.holds[r.id] = c.end.bytes
				m.parts = append(m.parts, staged{replica: r, epoch: r.epoch, end: c.end})
			}
		}
		r.mu.Unlock()
	}
	return waiting
}

// commit makes the staged entries durable, and tells their writers.
func (m *committer) commit() {
	if len(m.parts) == 0 {
		return
	}
	err := m.current.writer.Commit()
	m.store.lastCommit.Store(time.Now().UnixNano())
	for _, part := range m.parts {
		r := part.replica
		r.mu.Lock()
		switch {
		case r.epoch != part.epoch:
		case err == nil:
			r.advance(part.end)
		case r.content.synced.bytes < part.end.bytes:
			r.fail(err)
		}
		r.mu.Unlock()
		r.notify()
	}
	clear(m.parts)
	m.parts = m.parts[:0]
	m.current.failed = m.current.writer.Mark() != nil
}
