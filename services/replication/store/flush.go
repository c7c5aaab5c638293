package store

import (
	"context"
	"fmt"
	"io"

	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

// startFlush flushes in the background, unless that is under way. It needs r.mu.
func (r *replica) startFlush() {
	c := r.content
	if c.flushing || c.failed != nil {
		return
	}
	c.flushing = r.store.spawn(func() {
		_ = r.store.exclusive(context.Background(), r.id, (*replica).flush) // the writer hears of a failure
		r.locked(func() {
			c.flushing = false
			r.schedule()
		})
	})
}

// flush makes the copy's file durably hold all that has been appended. It needs the turn.
// A file is written only here, and always synced through the same descriptor, so no error of
// writing back can go unseen.
func (r *replica) flush() error {
	r.mu.Lock()
	c := r.content
	if c == nil {
		r.mu.Unlock()
		return nil
	}
	from, end, chunks := c.tail.start, c.end, c.tail.pieces()
	filed, spoiled := r.entry.Is(inventory.Filed), c.spoiled
	r.mu.Unlock()

	var err error
	if from < end.bytes {
		r.store.slots <- struct{}{}
		switch {
		case !filed:
			err = r.createFile(chunks, end.bytes)
		case !spoiled && r.checkFile(from) == nil:
			err = r.extendFile(from, chunks, end.bytes)
		default:
			err = r.replaceFile(from, chunks, end.bytes)
		}
		<-r.store.slots
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if c.spoiled = err != nil; c.spoiled {
		r.fail(err)
		return c.failed
	}
	c.tail.drop(end.bytes, &r.store.buffers)
	r.advance(end)
	if c.tail.size > 0 {
		return nil
	}
	if c.failed = nil; r.writer == nil || r.writer.refusal != nil {
		r.entry.Bytes = max(r.entry.Bytes, end.bytes)
		r.save(0, inventory.Journaled)
	}
	return nil
}

// checkFile verifies that the file is there, with a body of at least this size. It needs the turn.
func (r *replica) checkFile(size int64) error {
	if size == 0 {
		return nil
	}
	found, err := r.store.disk.BodySize(r.path())
	if err == nil && found < size {
		err = fmt.Errorf("its file has %d of %d bytes: %w", found, size, io.ErrUnexpectedEOF)
	}
	return r.blame(err)
}

// blame marks the copy as damaged if err says that data is lost. It needs the turn.
func (r *replica) blame(err error) error {
	if disk.Lost(err) {
		r.locked(func() { err = r.damage(err) })
	}
	return err
}

// createFile gives the copy its first file. That needs no draft, because recovery ignores a file
// until the entry says that there is one.
func (r *replica) createFile(chunks [][]byte, size int64) error {
	file, err := r.store.disk.Create(r.path(), disk.Segment, r.tag())
	if err != nil {
		return err
	}
	r.store.handles.drop(r.id)
	_ = file.Write(0, chunks...)
	if err := file.Install(r.path(), size); err != nil {
		file.Discard()
		return err
	}
	file.Close()
	r.locked(func() { r.save(inventory.Filed, 0) })
	return r.store.inventory.Sync()
}

func (r *replica) extendFile(from int64, chunks [][]byte, size int64) error {
	file, err := r.store.disk.Reopen(r.path(), disk.Segment, r.tag())
	if err != nil {
		return err
	}
	defer file.Close()
	_ = file.Write(from, chunks...)
	_ = file.Sync()
	return file.Mark(size)
}

// replaceFile gives the copy a new file in place of one that failed.
func (r *replica) replaceFile(from int64, chunks [][]byte, size int64) error {
	draft, err := r.store.disk.Draft(disk.Segment, r.tag())
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := r.salvage(draft, from); err != nil {
		return err
	}
	_ = draft.Write(from, chunks...)
	if err := r.install(draft, size); err != nil {
		return err
	}
	return r.store.inventory.Sync() // what failed may have been the entry's first mention of a file
}

// salvage copies what can be read of the file's first bytes, which were synced before it failed.
func (r *replica) salvage(draft *disk.File, size int64) error {
	buf := make([]byte, min(size, scanBytes))
	for at := int64(0); at < size; at += scanBytes {
		n, err := r.readFile(buf[:min(size-at, scanBytes)], at)
		if err != nil && !disk.Lost(r.blame(err)) {
			return err
		}
		if err := draft.Write(at, buf[:n]); err != nil {
			return err
		}
	}
	return nil
}

// install makes a draft the copy's file. It needs the turn.
func (r *replica) install(draft *disk.File, size int64) error {
	defer r.store.handles.drop(r.id)
	return draft.Install(r.path(), size)
}
