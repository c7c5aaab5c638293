package store

import (
	"errors"
	"fmt"
	"io"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
	"github.com/braid/braid/services/replication/store/journal"
)

// replayJournal hands the journal's entries to their copies, and returns how far they reach.
// Entries of a copy that was since flushed, sealed or deleted are ignored.
func (s *Store) replayJournal() (map[ID]int64, error) {
	journaled := s.inventory.Select(inventory.Journaled)
	entries, holds, worst := map[ID][]journal.Entry{}, map[ID]int64{}, journal.Clean
	span := s.inventory.Journal()
	for number := span.First; number < span.Next && len(journaled) > 0; number++ {
		ending, err := s.journal.Replay(number, func(e journal.Entry) {
			id := ID{Topic: e.Topic, Segment: e.Segment}
			if _, wanted := journaled[inventory.Key(id)]; wanted {
				entries[id], holds[id] = append(entries[id], e), max(holds[id], e.At+int64(e.Size))
			}
		})
		if err != nil {
			return nil, fmt.Errorf("replay the journal: %w", err)
		}
		worst = max(worst, ending)
	}

	// Nothing says whose the unreadable entries were, so they count against every copy.
	var suspicion inventory.Flags
	switch worst {
	case journal.Clean:
	case journal.Torn:
		suspicion = inventory.Torn
	case journal.Damaged:
		suspicion = inventory.Damaged
		s.cfg.Logger.Error("journal is damaged, so the copies that relied on it must be rebuilt from peers", "copies", len(journaled))
	}
	for key := range journaled {
		r := s.acquire(ID(key))
		r.locked(func() {
			if r.replay = entries[r.id]; r.replay == nil {
				r.save(suspicion, inventory.Journaled)
			} else {
				r.save(suspicion, 0)
			}
		})
		s.release(r)
	}
	return holds, nil
}

// unrecovered reports whether the copy needs load. It needs r.mu.
func (r *replica) unrecovered() bool {
	return r.content == nil && r.entry.Is(inventory.Present) && !r.entry.Is(inventory.Sealed)
}

// load recovers a copy that an earlier boot left unsealed. It needs the turn. Damage is not an
// error here: the copy is marked, and what is intact can be read.
func (r *replica) load() error {
	r.mu.Lock()
	due, entry, replay := r.unrecovered(), r.entry, r.replay
	r.mu.Unlock()
	if !due {
		return nil
	}

	found := recovery{end: position{offset: entry.Base}, promised: entry.Bytes}
	if entry.Is(inventory.Filed) {
		r.store.slots <- struct{}{}
		err := found.readFile(r)
		<-r.store.slots
		if err != nil {
			return r.errorf(err)
		}
	}
	c := filedContent(found.summary)
	found.overlay(replay)
	if unmarked := found.acceptUnmarked(); len(unmarked) > 0 {
		// These bytes may be only in the page cache, or there after a failed sync that left
		// them looking clean, so they count only once they have been written again.
		c.tail.add(unmarked, &r.store.buffers)
		c.summary = found.summary
	}

	r.locked(func() {
		r.replace(c)
		if found.loss != nil {
			_ = r.damage(found.loss)
		} else if found.torn {
			r.save(inventory.Torn, 0)
		}
	})
	_ = r.flush() // on a failing disk the copy can still be read, and answers no fence
	return nil
}

// recovery is what has been found of a copy.
type recovery struct {
	summary
	// unmarked is the bytes past the file's mark, from the file and the journal.
	unmarked []byte
	// promised is the size that the copy is known to have reached.
	promised int64
	torn     bool
	loss     error
	// adrift means that a header was lost, so the offset at the end is not known.
	adrift bool
}

// tolerate notes an error that means lost data, and returns any other.
func (f *recovery) tolerate(err error) error {
	if !disk.Lost(err) {
		return err
	}
	if f.loss == nil {
		f.loss = err
	}
	return nil
}

// readFile checks the batches below the file's mark, and reads the bytes above it.
func (f *recovery) readFile(r *replica) error {
	size, err := r.store.disk.BodySize(r.path())
	if err != nil {
		return f.tolerate(err)
	}
	mark, err := r.readMark()
	if err != nil {
		if err := f.tolerate(err); err != nil {
			return err
		}
		mark = size
	}

	for scan := newScanner(r.readFile, f.end, mark); scan.more(); {
		header, err := scan.header()
		if f.adrift = err != nil; f.adrift {
			f.end.bytes = mark
			if err := f.tolerate(err); err != nil {
				return err
			}
			break
		}
		f.observe(header)
		if _, err := scan.next(); err != nil {
			if err := f.tolerate(err); err != nil {
				return err
			}
			scan.seek(f.end)
		}
	}

	f.unmarked = make([]byte, max(size-mark, 0))
	_, err = r.readFile(f.unmarked, mark)
	return f.tolerate(err)
}

// overlay lays the journal's entries over the unmarked bytes.
func (f *recovery) overlay(entries []journal.Entry) {
	for _, e := range entries {
		// An entry starts at what was then the synced end.
		if f.promised = max(f.promised, e.At); e.Synced {
			f.promised = max(f.promised, e.At+int64(e.Size))
		}
		at := e.At - f.end.bytes
		switch {
		case at+int64(e.Size) <= 0 || at > int64(len(f.unmarked)):
		case e.Data == nil:
			f.torn = f.torn || !e.Synced
		default:
			data := e.Data[max(-at, 0):]
			f.unmarked = append(f.unmarked, data[copy(f.unmarked[max(at, 0):], data):]...)
		}
	}
}

// acceptUnmarked observes the unmarked batches up to the first fault, and returns them.
func (f *recovery) acceptUnmarked() []byte {
	rest := f.unmarked
	for len(rest) > 0 {
		b, after, err := record.Split(rest)
		if err != nil || b.Check() != nil || !f.adrift && b.Offset() != f.end.offset {
			f.torn = true
			break
		}
		if f.adrift {
			f.end.offset, f.adrift = b.Offset(), false
			f.index = append(f.index, point{position: f.end, time: b.Time()})
		}
		f.observe(b)
		rest = after
	}
	if f.end.bytes < f.promised {
		f.loss = errors.Join(f.loss, fmt.Errorf("%d bytes remain of the %d that were synced: %w", f.end.bytes, f.promised, io.ErrUnexpectedEOF))
	}
	return f.unmarked[:len(f.unmarked)-len(rest)]
}

// readMark reads the mark of the copy's file. It needs the turn, unless the copy is sealed.
func (r *replica) readMark() (int64, error) {
	h, err := r.store.handles.open(r)
	if err != nil {
		return 0, err
	}
	defer r.store.handles.release(h)
	header, err := disk.ReadHeader(h.file, disk.Segment)
	if err == nil && header.Tag != r.tag() {
		err = fmt.Errorf("the file is another segment's: %w", disk.ErrCorrupt)
	}
	return header.Mark, err
}
