package disk

import (
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// mount is one process's view of a disk. Operations that change nothing pass straight through.
type mount struct {
	vfs.FS
	disk  *Disk
	ended chan struct{}
	locks []io.Closer
}

// do runs op unless the process is dead.
func (m *mount) do(op func() error) error {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.disk.mount != m {
		return syscall.EIO
	}
	return op()
}

func (m *mount) open(name string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &file{mount: m, name: name}
	if err := m.do(func() (err error) { f.File, err = open(); return err }); err != nil {
		return nil, err
	}
	return f, nil
}

func (m *mount) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return m.open(name, func() (vfs.File, error) { return m.FS.Create(name, category) })
}

func (m *mount) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	return m.open(name, func() (vfs.File, error) { return m.FS.OpenReadWrite(name, category, opts...) })
}

func (m *mount) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return m.open(name, func() (vfs.File, error) { return m.FS.ReuseForWrite(old, name, category) })
}

func (m *mount) OpenDir(name string) (vfs.File, error) {
	return m.open(name, func() (vfs.File, error) { return m.FS.OpenDir(name) })
}

func (m *mount) Link(old, name string) error {
	return m.do(func() error { return m.FS.Link(old, name) })
}

func (m *mount) Rename(old, name string) error {
	return m.do(func() error { return m.FS.Rename(old, name) })
}

func (m *mount) MkdirAll(name string, perm os.FileMode) error {
	return m.do(func() error { return m.FS.MkdirAll(name, perm) })
}

func (m *mount) RemoveAll(name string) error {
	return m.do(func() error { return m.FS.RemoveAll(name) })
}

func (m *mount) Remove(name string) error {
	return m.do(func() error {
		if info, err := m.Stat(name); err == nil {
			m.disk.free = min(m.disk.free+info.Size(), Capacity)
		}
		return m.FS.Remove(name)
	})
}

func (m *mount) Lock(name string) (io.Closer, error) {
	var lock io.Closer
	err := m.do(func() (err error) {
		if lock, err = m.FS.Lock(name); err == nil {
			m.locks = append(m.locks, lock)
		}
		return err
	})
	return closer(func() error {
		m.disk.mu.Lock()
		defer m.disk.mu.Unlock()
		return lock.Close() // a second Close does nothing, so it cannot release a successor's lock
	}), err
}

type closer func() error

func (c closer) Close() error { return c() }

func (m *mount) GetDiskUsage(string) (usage vfs.DiskUsage, err error) {
	err = m.do(func() error {
		free := uint64(m.disk.free)
		usage = vfs.DiskUsage{AvailBytes: free, TotalBytes: Capacity, UsedBytes: Capacity - free}
		return nil
	})
	return usage, err
}

// file is a file or directory that is open for writing.
type file struct {
	vfs.File
	mount    *mount
	name     string
	position int64 // of Write
	failed   bool  // a sync has failed
}

func (f *file) Write(p []byte) (int, error) {
	n, err := f.write(f.position+int64(len(p)), func() (int, error) { return f.File.Write(p) })
	f.position += int64(n)
	return n, err
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(offset+int64(len(p)), func() (int, error) { return f.File.WriteAt(p, offset) })
}

func (f *file) write(end int64, write func() (int, error)) (n int, err error) {
	err = f.mount.do(func() error {
		info, err := f.Stat()
		if err == nil {
			err = f.mount.disk.allocate(end - info.Size())
		}
		if err == nil {
			n, err = write()
		}
		return err
	})
	return n, err
}

func (f *file) SyncData() error { return f.Sync() }

func (f *file) Sync() error {
	if !syncedUnderMutex(f.name) {
		f.mount.wait()
	}
	return f.mount.do(func() error {
		switch {
		case f.failed:
			return nil
		case f.mount.disk.takeFailure(f.name):
			f.failed = true
			return syscall.EIO
		}
		return f.File.Sync()
	})
}

// syncedUnderMutex picks out the files of the raft store other than its write-ahead log. Pebble
// holds a mutex while it syncs them, and whoever waits for a mutex stops the fake clock.
func syncedUnderMutex(name string) bool {
	return strings.Contains(name, "/raft") && !strings.HasSuffix(name, ".log")
}

// wait takes the time of one sync.
func (m *mount) wait() {
	d := m.disk
	var latency time.Duration
	d.change(func() { latency = d.latency - time.Duration(d.rng.Int64N(int64(d.latency/2)+1)) })
	select {
	case <-time.After(latency):
	case <-m.ended:
	}
	var hung chan struct{}
	if d.change(func() { hung = d.hung }); hung != nil {
		select {
		case <-hung:
		case <-m.ended:
		}
	}
}
