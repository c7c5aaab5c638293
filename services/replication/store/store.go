// Package store keeps one node's copies of segments. It never loses a batch that it reported as
// synced, and never answers a fence with less than it reported: when it cannot be sure, it
// says so. It decides nothing about the cluster, and deletes only what it is told to.
//
// An append joins its copy's tail, in memory (writer.go). A small one becomes durable in the
// journal, together with those of other copies (commit.go). A large one, and every tail in the
// end, is flushed to the copy's own file (flush.go). A restart recovers each copy when it is
// first needed (recover.go). docs/format.md describes the files.
//
// Copies of a segment are prefixes of one sequence of bytes, so a batch has the same position in
// all of them. Replay and repair rely on that.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/internal/buffers"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
	"github.com/braid/braid/services/replication/store/journal"
)

const (
	segmentsDir   = "segments"
	journalDir    = "journal"
	inventoryFile = "inventory"

	// maxLargeBytes is about where writing an append twice costs as much as a sync of its own.
	maxLargeBytes = 128 << 10
	// diskSlots bounds the flushes and recoveries that run at once, and so their descriptors.
	diskSlots = 32
)

// Config configures a Store. Only FS and Dir are required.
type Config struct {
	FS  vfs.FS
	Dir string
	// Fresh allows Open to start an empty store.
	Fresh         bool
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
	// OnDamage is called, outside locks, when a copy turns out to be damaged. It must not block.
	// Damage that is known when Open returns is only listed by Damaged.
	OnDamage func(Spec)

	// JournalBytes is the size of each of the two journal files. What they hold of a copy
	// also stays in memory until it is flushed. The default is 64 MiB.
	JournalBytes int64
	// QueueBytes is how much may wait for a sync before WaitRoom blocks. The default is 64 MiB.
	QueueBytes int64
	// ReserveBytes is the free space at which the store is full. The default is 512 MiB, or an
	// eighth of the file system if that is less.
	ReserveBytes uint64
	// OpenFiles is how many segment files stay open for reading. The default is 256.
	OpenFiles int
}

func (c Config) withDefaults() Config {
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.JournalBytes = cmp.Or(c.JournalBytes, 64<<20)
	c.QueueBytes = cmp.Or(c.QueueBytes, 64<<20)
	c.OpenFiles = cmp.Or(c.OpenFiles, 256)
	if c.MeterProvider == nil {
		c.MeterProvider = noop.NewMeterProvider()
	}
	if c.OnDamage == nil {
		c.OnDamage = func(Spec) {}
	}
	return c
}

// Store is a node's segment store. It is safe for concurrent use.
type Store struct {
	cfg        Config
	largeBytes int64 // this many unsynced bytes of a copy bypass the journal
	disk       *disk.Disk
	inventory  *inventory.Inventory
	journal    journal.Dir
	handles    *handles
	commits    commitQueue
	lastCommit atomic.Int64 // in Unix nanoseconds
	backlog    backlog
	space      space
	slots      chan struct{}
	buffers    buffers.Pool // for tails
	scratch    sync.Pool
	gauges     metric.Registration

	mu       sync.Mutex
	replicas map[ID]*replica // those in use, and those with state that is not in the inventory

	lifeMu sync.Mutex      // orders the start of a task with Close
	life   context.Context // ends when Close begins
	stop   context.CancelFunc
	tasks  sync.WaitGroup
}

// Open opens the store in cfg.Dir. It reads the inventory and the journal, but no segment.
func Open(cfg Config) (*Store, error) {
	cfg = cfg.withDefaults()
	meter := cfg.MeterProvider.Meter("github.com/braid/braid/services/replication/store")
	d, err := disk.Open(cfg.FS, meter, cfg.Dir, segmentsDir, journalDir)
	if err != nil {
		return nil, fmt.Errorf("open the segment store in %s: %w", cfg.Dir, err)
	}
	path := cfg.FS.PathJoin(cfg.Dir, inventoryFile)
	inv, err := inventory.Open(d, path, cfg.Fresh)
	if disk.Lost(err) {
		return nil, fmt.Errorf("the segment inventory %s is missing or damaged (%w), so this node cannot tell what it has acknowledged: "+
			"move its data directory aside and start it again, to rejoin as a new node", path, err)
	} else if err != nil {
		return nil, fmt.Errorf("open the segment inventory %s: %w", path, err)
	}

	s := &Store{
		cfg:        cfg,
		largeBytes: min(maxLargeBytes, cfg.JournalBytes/4),
		disk:       d,
		inventory:  inv,
		journal:    journal.Dir{Disk: d, Path: cfg.FS.PathJoin(cfg.Dir, journalDir), FileBytes: cfg.JournalBytes},
		handles:    newHandles(cfg.FS, cfg.OpenFiles),
		commits:    commitQueue{wake: notify.NewSignal()},
		backlog:    backlog{limit: cfg.QueueBytes},
		space:      space{stale: notify.NewSignal()},
		slots:      make(chan struct{}, diskSlots),
		scratch:    sync.Pool{New: func() any { return new(stretch) }},
		replicas:   map[ID]*replica{},
	}
	s.life, s.stop = context.WithCancel(context.Background())
	s.measureSpace()
	replayed, err := s.replayJournal()
	if err == nil {
		s.gauges, err = s.observe(meter)
	}
	if err != nil {
		s.stop()
		inv.Close()
		return nil, fmt.Errorf("open the segment store in %s: %w", cfg.Dir, err)
	}
	spares := make(chan *generation)
	s.spawn(func() { (&supplier{store: s, spares: spares}).run(&generation{holds: replayed}) })
	s.spawn((&committer{store: s, spares: spares}).run)
	s.spawn(s.monitor)
	return s, nil
}

// Close waits for the disk operations under way, and releases the store. Appends that were not
// reported as synced may be lost. No callback runs after it has returned.
func (s *Store) Close() error {
	s.lifeMu.Lock()
	again := s.closed()
	s.stop()
	s.lifeMu.Unlock()
	s.tasks.Wait()
	if again {
		return nil
	}
	err := errors.Join(s.inventory.Sync(), s.gauges.Unregister())
	s.inventory.Close()
	s.handles.close()
	return err
}

// Copies yields the copies that the store holds, in order of ID.
func (s *Store) Copies() iter.Seq[Spec] {
	return slices.Values(sortedSpecs(s.inventory.Select(inventory.Present)))
}

// Damaged lists the copies that were found damaged, and not since rebuilt or deleted.
func (s *Store) Damaged() []Spec { return sortedSpecs(s.inventory.Damaged()) }

func sortedSpecs(entries map[inventory.Key]inventory.Entry) []Spec {
	var specs []Spec
	for key, e := range entries {
		specs = append(specs, specOf(ID(key), e))
	}
	slices.SortFunc(specs, func(a, b Spec) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Segment, b.Segment))
	})
	return specs
}

func (s *Store) closed() bool { return s.life.Err() != nil }

// begin makes Close wait for a call of s.tasks.Done, unless the store is closing already.
func (s *Store) begin() bool {
	s.lifeMu.Lock()
	defer s.lifeMu.Unlock()
	if s.closed() {
		return false
	}
	s.tasks.Add(1)
	return true
}

// spawn runs a task that Close waits for, unless the store is closing.
func (s *Store) spawn(task func()) bool {
	if !s.begin() {
		return false
	}
	go func() {
		defer s.tasks.Done()
		task()
	}()
	return true
}

// await runs a task apart from its caller, whom a hung disk must not keep past ctx.
func (s *Store) await(ctx context.Context, task func() error) error {
	done := make(chan error, 1)
	if !s.spawn(func() { done <- task() }) {
		return ErrClosed
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// exclusive runs op as the only one that changes a copy's files, and then makes the callbacks
// that have become due.
func (s *Store) exclusive(ctx context.Context, id ID, op func(*replica) error) error {
	r := s.acquire(id)
	defer s.release(r)
	select {
	case r.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.life.Done():
		return ErrClosed
	}
	err := op(r)
	<-r.turn
	r.notify()
	return err
}

// visit is exclusive for a caller from outside the store.
func (s *Store) visit(ctx context.Context, id ID, op func(*replica) error) error {
	return s.await(ctx, func() error { return s.exclusive(ctx, id, op) })
}

// change is visit, and returns once the copy's entry is durable too.
func (s *Store) change(ctx context.Context, id ID, op func(*replica) error) error {
	return s.await(ctx, func() error {
		if err := s.exclusive(ctx, id, op); err != nil {
			return err
		}
		return s.inventory.Sync()
	})
}

// acquire returns the one replica of a segment, known or not, for use until release.
func (s *Store) acquire(id ID) *replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.replicas[id]
	if r == nil {
		r = &replica{store: s, id: id, turn: make(chan struct{}, 1), entry: s.inventory.Get(inventory.Key(id))}
		s.replicas[id] = r
	}
	r.users++
	return r
}

func (s *Store) release(r *replica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.users--; r.users == 0 && !r.resident() {
		delete(s.replicas, r.id)
	}
}
