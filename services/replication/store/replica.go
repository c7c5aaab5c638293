package store

import (
	"fmt"
	"sync"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/inventory"
	"github.com/braid/braid/services/replication/store/journal"
)

// replica is the store's state of one segment.
type replica struct {
	store *Store
	id    ID
	users int // guarded by store.mu
	// turn has one slot, held by whoever recovers, writes, replaces or removes the files.
	turn chan struct{}

	mu    sync.Mutex
	entry inventory.Entry
	// epoch rises when the content is replaced or cut. What was learnt in an earlier one,
	// of damage or of a sync, says nothing of the copy any more.
	epoch uint64
	// content is nil if the copy is sealed, absent, or not yet recovered.
	content *content
	// replay is what the journal of an earlier boot holds, until the copy is recovered.
	replay []journal.Entry
	// bridges are positions just after damaged stretches, learnt from peers while rebuilding.
	bridges   index
	writer    *Writer
	newDamage bool // OnDamage is due
}

// content is the batches of a copy that is not sealed.
// Its sizes are ordered: tail.start <= synced.bytes <= end.bytes.
type content struct {
	summary
	// tail is the bytes that are not yet durable in the file.
	tail tail
	// synced is the end of what is durable, in the file or the journal.
	synced position
	// latest is where the last append began, which is where most readers are.
	latest position
	// failed is why a write or sync failed, until a flush has succeeded.
	failed error
	// spoiled means that it was the copy's own file that failed, so a new one must replace it.
	spoiled bool

	queued, flushing bool
}

// summary is what the store keeps of a run of batches.
type summary struct {
	end      position
	lastTime int64
	index    index
	ledger   record.Ledger
}

func (s *summary) observe(b record.Batch) {
	s.index = s.index.note(s.end, b.Time())
	s.ledger.Observe(b)
	s.end, s.lastTime = s.end.after(b), b.Time()
}

// filedContent is the content of a file that durably holds all of s.
func filedContent(s summary) *content {
	return &content{summary: s, tail: tail{start: s.end.bytes}, synced: s.end, latest: s.end}
}

func (c *content) unsynced() int64 { return c.end.bytes - c.synced.bytes }

func specOf(id ID, e inventory.Entry) Spec {
	return Spec{ID: id, TopicName: e.TopicName, Base: e.Base, Assigned: e.Assigned}
}

func (r *replica) path() string {
	return r.store.cfg.FS.PathJoin(r.store.cfg.Dir, segmentsDir, r.id.String())
}

func (r *replica) indexPath() string { return r.path() + ".index" }

// tag tells this segment's file from another's that was put in its place.
func (r *replica) tag() uint64 { return r.id.Topic ^ r.id.Segment }

func (r *replica) errorf(kind error) error { return fmt.Errorf("segment %s: %w", r.id, kind) }

// resident reports whether r holds state that the inventory does not.
func (r *replica) resident() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.content != nil || r.replay != nil || r.bridges != nil || r.newDamage
}

func (r *replica) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// The methods below need r.mu.

// save changes flags, and hands the entry to the inventory's next sync.
func (r *replica) save(set, unset inventory.Flags) {
	r.entry.Flags = r.entry.Flags&^unset | set
	r.store.inventory.Put(inventory.Key(r.id), r.entry)
}

// adopt makes the entry describe spec.
func (r *replica) adopt(spec Spec) {
	r.entry.TopicName, r.entry.Base, r.entry.Assigned = spec.TopicName, spec.Base, max(spec.Assigned, r.entry.Assigned)
}

// replace starts a new epoch with c, which may be nil.
func (r *replica) replace(c *content) {
	if r.content != nil {
		r.store.backlog.add(-r.content.unsynced())
	}
	if c != nil {
		r.store.backlog.add(c.unsynced())
	}
	r.content, r.replay, r.bridges = c, nil, nil
	r.epoch++
}

// extend adds batches that continue at the end.
func (r *replica) extend(batches []byte) {
	c, size := r.content, int64(len(batches))
	c.latest = c.end
	for b := range record.Batches(batches) {
		c.observe(b)
	}
	c.tail.add(batches, &r.store.buffers)
	r.store.backlog.add(size)
	r.store.space.consume(size)
}

// advance notes that the copy is durable up to a position.
func (r *replica) advance(to position) {
	c := r.content
	if to.bytes <= c.synced.bytes {
		return
	}
	r.store.backlog.add(c.synced.bytes - to.bytes)
	c.synced = to
	if w := r.writer; w != nil {
		// What Fill adds is never reported to the primary.
		w.synced = min(to.offset, w.end)
	}
}

// fence stops the copy taking appends.
func (r *replica) fence() {
	r.save(inventory.Fenced, 0)
	if w := r.writer; w != nil && w.refusal == nil {
		w.refusal = r.errorf(ErrFenced)
	}
}

// failWriter stops the copy taking appends and reporting syncs.
func (r *replica) failWriter(err error) {
	if w := r.writer; w != nil && w.failure == nil {
		w.failure, w.refusal = err, err
	}
}

// fail notes a failed write or sync. The tail stays in memory, so nothing is lost.
func (r *replica) fail(err error) {
	r.content.failed = r.errorf(err)
	r.failWriter(r.content.failed)
}

// damage notes that the copy has lost something, and returns the error that says so.
func (r *replica) damage(cause error) error {
	err := fmt.Errorf("%w: %w", r.errorf(ErrDamaged), cause)
	if !r.entry.Is(inventory.Damaged) {
		r.save(inventory.Damaged, 0)
		r.failWriter(err)
		r.newDamage = true
		topic := r.entry.TopicName
		r.store.spawn(func() {
			r.store.cfg.Logger.Error("copy of a segment is damaged", "topic", topic, "segment", r.id.Segment, "error", cause)
			_ = r.store.inventory.Sync() // the monitor repeats a failed one
		})
	}
	return err
}
