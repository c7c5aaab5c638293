// Package disk is a node's disk in a simulation: Pebble's crashable memory file system, with syncs
// that take time and the faults that a real disk suffers.
//
// It must never be kinder than a real disk. What was not synced may vanish, and a sync that
// follows a failed one succeeds without making anything durable, as it does on Linux.
package disk

import (
	"errors"
	"io"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Capacity is the size that a disk reports.
const Capacity = 64 << 30

// Disk outlives the processes that mount it. It is safe for concurrent use.
type Disk struct {
	// mu is held across each operation on mem, none of which waits, so a crash falls between two.
	mu      sync.Mutex
	mem     *vfs.MemFS
	mount   *mount // nil while no process runs
	rng     *rand.Rand
	latency time.Duration
	free    int64
	failing []string      // each fails the next sync of a path that contains it
	hung    chan struct{} // closed when the hang ends; nil without one
}

// New returns an empty disk whose syncs take up to latency.
func New(seed uint64, latency time.Duration) *Disk {
	return &Disk{mem: vfs.NewCrashableMem(), rng: rand.New(rand.NewPCG(seed, 0)), latency: latency, free: Capacity}
}

// Mount gives a new process its view of the disk.
func (d *Disk) Mount() vfs.FS {
	d.Unmount()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mount = &mount{FS: d.mem, disk: d, ended: make(chan struct{})}
	return d.mount
}

// Unmount is the death of the process: whatever it tries from now on fails, and its locks are
// released. What it wrote and did not sync stays in the page cache.
func (d *Disk) Unmount() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.mount == nil {
		return
	}
	close(d.mount.ended)
	for _, lock := range d.mount.locks {
		lock.Close()
	}
	d.mount = nil
}

// CutPower unmounts the disk and keeps only about keptPercent of the 4 KiB blocks and directory
// entries that were not synced.
func (d *Disk) CutPower(keptPercent int) {
	d.Unmount()
	d.change(func() { d.mem = d.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keptPercent, RNG: d.rng}) })
}

// Wipe unmounts the disk and empties it.
func (d *Disk) Wipe() {
	d.Unmount()
	d.change(func() { d.mem = vfs.NewCrashableMem() })
}

// SetLatency makes each sync take between half of latency and all of it.
func (d *Disk) SetLatency(latency time.Duration) { d.change(func() { d.latency = latency }) }

// SetFree sets the free space. A write that needs more fails with ENOSPC.
func (d *Disk) SetFree(bytes int64) { d.change(func() { d.free = bytes }) }

// FailSync fails the next sync of a file whose path contains part.
func (d *Disk) FailSync(part string) { d.change(func() { d.failing = append(d.failing, part) }) }

// Hang makes syncs wait until Resume.
func (d *Disk) Hang() {
	d.change(func() {
		if d.hung == nil {
			d.hung = make(chan struct{})
		}
	})
}

// Resume ends a hang.
func (d *Disk) Resume() {
	d.change(func() {
		if d.hung != nil {
			close(d.hung)
			d.hung = nil
		}
	})
}

// Heal ends a hang, frees the space and forgets the sync failures that have not struck yet.
func (d *Disk) Heal() {
	d.Resume()
	d.change(func() { d.free, d.failing = Capacity, nil })
}

// Files lists, in order, the files that are not empty and whose path contains part.
func (d *Disk) Files(part string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	var files []string
	var walk func(dir string)
	walk = func(dir string) {
		names, _ := d.mem.List(dir) // it was found under the same lock
		for _, name := range names {
			name = path.Join(dir, name)
			info, _ := d.mem.Stat(name)
			if info.IsDir() {
				walk(name)
			} else if info.Size() > 0 && strings.Contains(name, part) {
				files = append(files, name)
			}
		}
	}
	walk("/")
	slices.Sort(files)
	return files
}

// Edit changes a file's bytes in place, durably and behind the back of the process.
func (d *Disk) Edit(name string, edit func(data []byte)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, err := d.mem.Stat(name); err != nil {
		return err
	}
	file, err := d.mem.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	data, readErr := io.ReadAll(file)
	edit(data)
	_, writeErr := file.WriteAt(data, 0)
	return errors.Join(readErr, writeErr, file.Sync(), file.Close())
}

// FlipBit flips one bit of a file, at a fraction of its size from 0 up to but not including 1.
func (d *Disk) FlipBit(name string, at float64) error {
	return d.Edit(name, func(data []byte) {
		if len(data) > 0 {
			data[int(at*float64(len(data)))] ^= 0x10
		}
	})
}

// Delete durably removes a file or a directory tree, behind the back of the process.
func (d *Disk) Delete(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	dir, err := d.mem.OpenDir(path.Dir(name))
	if err != nil {
		return err
	}
	return errors.Join(d.mem.RemoveAll(name), dir.Sync(), dir.Close())
}

func (d *Disk) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit()
}

// takeFailure reports whether this sync of name is to fail. It needs d.mu.
func (d *Disk) takeFailure(name string) bool {
	i := slices.IndexFunc(d.failing, func(part string) bool { return strings.Contains(name, part) })
	if i >= 0 {
		d.failing = slices.Delete(d.failing, i, i+1)
	}
	return i >= 0
}

// allocate takes the space for a file to grow by bytes. It needs d.mu.
func (d *Disk) allocate(bytes int64) error {
	if bytes > d.free {
		return syscall.ENOSPC
	}
	d.free -= max(bytes, 0)
	return nil
}
