package logstore

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

const roomPoll = 250 * time.Millisecond

// fuse is a file system that blows at the first failed write. From then on it changes nothing on
// disk, as if the power had been cut, and tells Pebble that all went well; the store reports the
// failure in its place.
//
// Pebble itself cannot be shown a failed write: it expects the process to end there, and a failure
// while it rotates its log unlocks a free mutex, which no recover can catch.
type fuse struct {
	vfs.FS
	dir    string
	failed func(error)
	cause  atomic.Pointer[error]
	// A full disk is waited for between the end of Open and the closing of stopping.
	opened   atomic.Bool
	stopping <-chan struct{}
}

func (f *fuse) blow(cause error) {
	err := fmt.Errorf("the raft store in %s failed (%w): free some space or repair the disk, then start the node again", f.dir, cause)
	if pebble.IsCorruptionError(cause) {
		err = lost(f.dir, fmt.Errorf("is damaged (%w)", cause))
	}
	if f.cause.CompareAndSwap(nil, &err) {
		f.failed(err)
	}
}

func (f *fuse) err() error {
	if cause := f.cause.Load(); cause != nil {
		return *cause
	}
	return nil
}

// guard runs a write unless the fuse has blown. Its result is always nil.
func (f *fuse) guard(write func() error) error {
	if f.err() == nil {
		if err := write(); err != nil {
			f.blow(err)
		}
	}
	return nil
}

// guardPatiently is guard for a write that is safe to repeat, which a sync never is. It waits for
// room on a full disk, so that the store stalls and then carries on by itself.
func (f *fuse) guardPatiently(write func() error) error {
	return f.guard(func() error {
		for {
			err := write()
			if !errors.Is(err, syscall.ENOSPC) || !f.opened.Load() {
				return err
			}
			select {
			case <-time.After(roomPoll):
			case <-f.stopping:
				return err
			}
		}
	})
}

// file guards the opening of a file for writing. Once the fuse has blown, it hands out stand-ins.
func (f *fuse) file(open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	_ = f.guardPatiently(func() error {
		opened, err := open()
		if err == nil {
			file = opened
		}
		return err
	})
	if file == nil {
		file = vfs.NewMemFile(nil)
	}
	return fusedFile{file, f}, nil
}

func (f *fuse) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(f.PathBase(name), "marker.") {
		// Pebble points to a new manifest before it has synced that file's name, and a power cut
		// may keep the pointer alone.
		_ = f.guard(f.syncDir)
	}
	return f.file(func() (vfs.File, error) { return f.FS.Create(name, category) })
}

func (f *fuse) syncDir() error {
	dir, err := f.FS.OpenDir(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f *fuse) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.file(func() (vfs.File, error) { return f.FS.ReuseForWrite(from, to, category) })
}

func (f *fuse) OpenDir(name string) (vfs.File, error) {
	return f.file(func() (vfs.File, error) { return f.FS.OpenDir(name) })
}

func (f *fuse) MkdirAll(dir string, perm os.FileMode) error {
	return f.guard(func() error { return f.FS.MkdirAll(dir, perm) })
}

func (f *fuse) Rename(from, to string) error {
	return f.guardPatiently(func() error { return f.FS.Rename(from, to) })
}

// Remove lets its errors through: Pebble copes with them, and expects some.
func (f *fuse) Remove(name string) (err error) {
	if f.err() == nil {
		err = f.FS.Remove(name)
	}
	return err
}

func (f *fuse) Unwrap() vfs.FS { return f.FS }

type fusedFile struct {
	vfs.File
	fuse *fuse
}

func (f fusedFile) Write(p []byte) (int, error) {
	rest := p
	return len(p), f.fuse.guardPatiently(func() error {
		n, err := f.File.Write(rest)
		rest = rest[n:]
		return err
	})
}

func (f fusedFile) SyncTo(length int64) (full bool, _ error) {
	_ = f.fuse.guard(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, nil
}

func (f fusedFile) Sync() error     { return f.fuse.guard(f.File.Sync) }
func (f fusedFile) SyncData() error { return f.fuse.guard(f.File.SyncData) }

func (f fusedFile) Close() error {
	if err := f.File.Close(); err != nil {
		f.fuse.blow(err)
	}
	return nil
}
