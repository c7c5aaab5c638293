// Package logstore keeps the raft state of all of a node's vnodes in one Pebble database. It is
// read once, at the start, and then only written, in atomic rounds. It never replaces a store that
// is missing or damaged, never writes again after a failure, and never ends the process.
//
// Keys, with numbers in big-endian:
//
//	h                       RaftStoreHeader
//	m node                  RaftMark, the last that a peer announced
//	v vnode:4 e index:8     raftpb.Entry
//	v vnode:4 h             raftpb.HardState
//	v vnode:4 r             ReplicaRecord
//	v vnode:4 s chunk:8     a piece of the VnodeSnapshot
package logstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

const (
	headerKey   = 'h'
	markPrefix  = 'm'
	vnodePrefix = 'v'

	entryPart     = 'e'
	hardStatePart = 'h'
	recordPart    = 'r'
	snapshotPart  = 's'

	// Chunks are small because Pebble searches a damaged block for a flipped bit, in quadratic time.
	chunkBytes    = 8 << 10
	memTableBytes = 2 << 20
	cacheBytes    = 1 << 20
)

// ErrLost marks a store that the node can never run from again.
var ErrLost = errors.New("this node cannot resume its raft replicas, and starting them afresh could lose data: " +
	"start it with an empty data directory, so that it rejoins as a new node")

// Config configures a Store.
type Config struct {
	FS  vfs.FS
	Dir string
	// Node is the id of the node that the store must belong to.
	Node string
	// Fresh allows the store to be created.
	Fresh  bool
	Logger *slog.Logger
	// Failed is called once, from any goroutine, if the store fails. It must not block.
	Failed func(error)
	// Stopping is closed when writes are no longer to wait for room on a full disk, but to fail.
	Stopping <-chan struct{}
}

// Store is an open raft store. Only one goroutine at a time may use it.
type Store struct {
	db     *pebble.DB
	fuse   *fuse
	floor  *floor
	header *replicationv1.RaftStoreHeader
}

// Open opens the store and returns all that it holds.
func Open(cfg Config) (*Store, *Contents, error) {
	s := &Store{fuse: &fuse{FS: cfg.FS, dir: cfg.Dir, failed: cfg.Failed, stopping: cfg.Stopping}}
	contents, err := s.open(cfg)
	if err == nil {
		s.fuse.opened.Store(true)
		return s, contents, nil
	}
	_ = s.Close() // the first error is the one to act on
	if errno, ok := errors.AsType[syscall.Errno](err); ok && errno != syscall.ENOENT {
		s.fuse.blow(err) // the store may well be sound, once it can be read
	}
	if blown := s.fuse.err(); blown != nil {
		return nil, nil, blown
	}
	return nil, nil, lost(cfg.Dir, err)
}

func (s *Store) open(cfg Config) (_ *Contents, err error) {
	defer func() {
		// Pebble trusts parts of its manifest, and panics when they make no sense.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("is damaged (%v)", cause)
		}
	}()
	if !cfg.Fresh {
		// Pebble would leave a directory and a lock file where it found nothing.
		if _, err := cfg.FS.Stat(cfg.Dir); errors.Is(err, fs.ErrNotExist) {
			return nil, errors.New("is missing")
		}
	}
	s.db, err = pebble.Open(cfg.Dir, &pebble.Options{
		FS:               s.fuse,
		ErrorIfNotExists: !cfg.Fresh,
		// Earlier formats cannot tell a torn log from a damaged one.
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		MemTableSize:       memTableBytes,
		CacheSize:          cacheBytes,
		DisableTableStats:  true,
		Logger:             pebbleLogger{cfg.Logger, s.fuse},
		EventListener: &pebble.EventListener{
			// Pebble would retry a failed flush or compaction in a tight loop.
			BackgroundError: s.fuse.blow,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { s.fuse.blow(info.Details) },
		},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot be opened (%w)", err)
	}
	var floorRound uint64
	if s.floor, floorRound, err = openFloor(s.fuse); err != nil {
		return nil, err
	}
	contents, err := s.load()
	switch {
	case err != nil:
		return nil, fmt.Errorf("is damaged (%w)", err)
	case s.header.GetRound() < floorRound:
		return nil, fmt.Errorf("is damaged (it holds %d of the %d rounds that it had synced)", s.header.GetRound(), floorRound)
	case s.header == nil && cfg.Fresh:
		s.header = &replicationv1.RaftStoreHeader{Node: cfg.Node}
		contents.Round, err = s.Commit(&Round{Sync: true})
		return contents, err
	case s.header == nil:
		return nil, errors.New("has lost its contents")
	case s.header.Node != cfg.Node:
		return nil, fmt.Errorf("belongs to node %s, not to %s", s.header.Node, cfg.Node)
	case s.header.Condemned != "":
		return nil, errors.New(s.header.Condemned)
	}
	contents.Round = s.header.Round
	return contents, s.fuse.err()
}

// Condemn makes every later Open fail for the given reason, which completes the sentence "the raft
// store ...". It returns the error that they will give.
func (s *Store) Condemn(reason string) error {
	s.header.Condemned = reason
	_, err := s.Commit(&Round{Sync: true})
	return errors.Join(lost(s.fuse.dir, errors.New(reason)), err)
}

// Close closes the store, and reports its failure if it had one.
func (s *Store) Close() error {
	var err error
	if s.db != nil {
		err = s.db.Close()
	}
	if s.floor != nil {
		err = errors.Join(err, s.floor.file.Close())
	}
	if blown := s.fuse.err(); blown != nil {
		return blown
	}
	return err
}

func lost(dir string, why error) error {
	return fmt.Errorf("the raft store in %s %w: %w", dir, why, ErrLost)
}

func partKey(vnode uint32, part byte) []byte {
	key := append(make([]byte, 0, 14), vnodePrefix)
	return append(binary.BigEndian.AppendUint32(key, vnode), part)
}

func itemKey(vnode uint32, part byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64(partKey(vnode, part), n)
}

// pebbleLogger makes Pebble's fatal errors stop this store instead of the process.
type pebbleLogger struct {
	log  *slog.Logger
	fuse *fuse
}

func (pebbleLogger) Infof(string, ...any) {}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.log.Warn("raft store", "problem", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Fatalf(format string, args ...any) { l.fuse.blow(fmt.Errorf(format, args...)) }
