// Package disk is how the segment store writes: files whose header says how much of them is
// known to be synced, and a watch on every operation that can fail or hang.
// It never writes to a file again after a write or sync of that file has failed.
package disk

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"
)

// Disk is a directory tree that one store writes. It is safe for concurrent use.
type Disk struct {
	FS vfs.FS

	drafts    string
	lastDraft atomic.Uint64
	syncTime  metric.Float64Histogram
	written   metric.Int64Counter

	mu      sync.Mutex
	lastOp  uint64
	running map[uint64]time.Time
	dirs    map[string]*dirSyncs
	err     error
}

// Open prepares dir and the named directories in it, and removes unfinished files.
func Open(fs vfs.FS, meter metric.Meter, dir string, subdirs ...string) (*Disk, error) {
	d := &Disk{FS: fs, drafts: fs.PathJoin(dir, "drafts"), running: map[uint64]time.Time{}, dirs: map[string]*dirSyncs{}}
	syncTime, timeErr := meter.Float64Histogram("braid.store.sync.duration", metric.WithUnit("s"),
		metric.WithDescription("Time of one sync of a store file."),
		metric.WithExplicitBucketBoundaries(.0001, .00025, .0005, .001, .0025, .005, .01, .025, .1, .5, 2.5))
	written, writtenErr := meter.Int64Counter("braid.store.written", metric.WithUnit("By"),
		metric.WithDescription("Bytes synced to store files."))
	d.syncTime, d.written = syncTime, written

	errs := []error{timeErr, writtenErr, fs.MkdirAll(d.drafts, 0o750)}
	for _, name := range subdirs {
		errs = append(errs, fs.MkdirAll(fs.PathJoin(dir, name), 0o750))
	}
	unfinished, err := fs.List(d.drafts)
	for _, name := range unfinished {
		errs = append(errs, d.Remove(fs.PathJoin(d.drafts, name)))
	}
	return d, errors.Join(append(errs, err, d.SyncDir(dir), d.SyncDir(fs.PathDir(dir)))...)
}

// Draft starts a file that a restart removes unless it has been installed.
func (d *Disk) Draft(kind Kind, tag uint64) (*File, error) {
	return d.Reopen(d.FS.PathJoin(d.drafts, strconv.FormatUint(d.lastDraft.Add(1), 10)), kind, tag)
}

// Remove removes a file, if it exists.
func (d *Disk) Remove(path string) error {
	return d.watch(func() error {
		if err := d.FS.Remove(path); !Missing(err) {
			return err
		}
		return nil
	})
}

// Status gives the latest failure, and the age of the oldest unfinished operation.
func (d *Disk) Status() (stalled time.Duration, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, began := range d.running {
		stalled = max(stalled, time.Since(began))
	}
	return stalled, d.err
}

// Recover clears the latest failure, if a new file can be synced and then mend succeeds.
func (d *Disk) Recover(mend func() error) error {
	_, failure := d.Status()
	probe, err := d.Draft(Segment, 0)
	if err != nil {
		return err
	}
	err = errors.Join(probe.Mark(0), probe.Sync())
	probe.Discard()
	if err == nil {
		err = mend()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && errors.Is(d.err, failure) {
		d.err = nil
	}
	return err
}

func (d *Disk) watch(op func() error) error {
	d.mu.Lock()
	d.lastOp++
	id := d.lastOp
	d.running[id] = time.Now()
	d.mu.Unlock()

	err := op()

	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.running, id)
	if err != nil {
		d.err = err
	}
	return err
}
