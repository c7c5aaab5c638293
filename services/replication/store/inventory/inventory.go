// Package inventory remembers every segment that a node has heard of, apart from the data, so
// that the node can tell a copy it never had from one it lost. It drops an entry only when its
// topic's horizon says the same.
//
// Entries live in memory, and Sync appends the changed ones to a log. A commit counts once the
// file's mark covers it, which takes a second sync and leaves no tail to guess about: whatever
// is wrong below the mark is damage. After a failure the whole log is written anew. That is why
// this is not a Pebble database, which cannot go on after a failed commit.
package inventory

import (
	"maps"
	"sync"

	"github.com/braid/braid/services/replication/store/disk"
)

// slackBytes keeps a small log from being rewritten at every few commits.
const slackBytes = 64 << 10

// Inventory is safe for concurrent use.
type Inventory struct {
	disk *disk.Disk
	path string

	mu      sync.Mutex
	entries map[Key]Entry
	changed map[Key]Entry
	damaged map[Key]Entry
	span    Span
	version uint64 // rises with each change

	turn      chan struct{} // whoever holds its one slot owns the fields below
	durable   uint64        // the version that is on disk
	file      *disk.File    // nil if the next commit must start a new one
	size      int64
	rewriteAt int64
}

// Open loads the inventory at path. If there is none and create is set, it makes an empty one.
func Open(d *disk.Disk, path string, create bool) (*Inventory, error) {
	// What is read here may be only in the page cache, so it counts as a change.
	v := &Inventory{disk: d, path: path, entries: map[Key]Entry{}, changed: map[Key]Entry{}, version: 1, turn: make(chan struct{}, 1)}
	log, err := d.ReadMarked(path, disk.Inventory)
	switch {
	case create && disk.Missing(err):
		err = v.Sync()
	case err == nil:
		v.span, err = decode(log, v.entries)
	}
	if err != nil {
		return nil, err
	}
	v.damaged = v.Select(Damaged)
	return v, nil
}

// Get returns the entry of a segment, which is the zero Entry if there is none.
func (v *Inventory) Get(key Key) Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	e, known := v.entries[key]
	if !known && v.belowHorizon(key) {
		return gone
	}
	return e
}

// Put replaces an entry. The change is durable after the next Sync that succeeds.
func (v *Inventory) Put(key Key, e Entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.put(key, e)
}

func (v *Inventory) put(key Key, e Entry) {
	if v.entries[key] == e {
		return
	}
	v.entries[key], v.changed[key] = e, e
	v.version++
	if delete(v.damaged, key); e.Is(Damaged) {
		v.damaged[key] = e
	}
}

// Damaged is Select(Damaged) for those who ask often: it does not look at the other entries.
func (v *Inventory) Damaged() map[Key]Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.damaged)
}

// Select returns the entries that have any of the flags.
func (v *Inventory) Select(flags Flags) map[Key]Entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	selected := map[Key]Entry{}
	for key, e := range v.entries {
		if e.Is(flags) {
			selected[key] = e
		}
	}
	return selected
}

// Journal returns the span of journal files.
func (v *Inventory) Journal() Span {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.span
}

// SetJournal replaces the span of journal files, as Put does an entry.
func (v *Inventory) SetJournal(span Span) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.span = span
	v.version++
}

// Sync makes all earlier changes durable. Callers that wait together share one commit.
func (v *Inventory) Sync() error {
	v.mu.Lock()
	wanted := v.version
	v.mu.Unlock()

	v.turn <- struct{}{}
	defer func() { <-v.turn }()
	if v.durable >= wanted {
		return nil
	}
	if v.size >= v.rewriteAt {
		v.closeFile()
	}

	v.mu.Lock()
	entries, write := v.changed, v.extend
	if v.file == nil {
		v.dropTombstones()
		entries, write = v.entries, v.rewrite
	}
	commit, version := appendCommit(nil, v.span, entries), v.version
	v.changed = map[Key]Entry{}
	v.mu.Unlock()

	if err := write(commit); err != nil {
		v.closeFile()
		return err
	}
	v.durable = version
	return nil
}

// Close releases the file, without syncing. No other call may be running.
func (v *Inventory) Close() { v.closeFile() }

func (v *Inventory) extend(commit []byte) error {
	_ = v.file.Write(v.size, commit)
	_ = v.file.Sync()
	v.size += int64(len(commit))
	_ = v.file.Mark(v.size)
	return v.file.Sync()
}

func (v *Inventory) rewrite(commit []byte) error {
	file, err := v.disk.Draft(disk.Inventory, 0)
	if err != nil {
		return err
	}
	v.size = int64(len(commit))
	v.rewriteAt = 2*v.size + slackBytes
	_ = file.Write(0, commit)
	if err := file.Install(v.path, v.size); err != nil {
		file.Discard()
		return err
	}
	v.file = file
	return nil
}

func (v *Inventory) closeFile() {
	if v.file != nil {
		v.file.Close()
		v.file = nil
	}
}
