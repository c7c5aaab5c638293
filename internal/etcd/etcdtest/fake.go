// Package etcdtest is an in-memory etcd for tests that run under testing/synctest, with the faults
// that a real one suffers. The contract test of package etcd holds it to the real thing.
package etcdtest

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/pkg/ring"
)

// Fake is an etcd.Store that any number of nodes may share. It runs no goroutine.
type Fake struct {
	id string

	mu       sync.Mutex
	down     bool
	outage   *time.Timer // ends every lease once the outage has outlasted them
	revision int64
	ring     ring.Topology
	queue    []*candidate // the first holds the lease
	changed  chan struct{}
}

type candidate struct {
	holder string
	fence  etcd.Fence
	lose   context.CancelFunc // tells the candidate
}

// New returns an empty etcd with the given id.
func New(id string) *Fake { return &Fake{id: id, changed: make(chan struct{})} }

// Describe implements etcd.Store.
func (f *Fake) Describe(ctx context.Context) (etcd.Description, error) {
	d := etcd.Description{ID: f.id, Members: 1}
	err := f.when(ctx, func() bool { d.Holder, d.Contested = f.holder(), len(f.queue) > 1; return true })
	return d, err
}

// Load implements etcd.Store.
func (f *Fake) Load(ctx context.Context) (stored ring.Topology, err error) {
	err = f.when(ctx, func() bool { stored = f.ring; return true })
	return stored, err
}

// Publish implements etcd.Store.
func (f *Fake) Publish(ctx context.Context, fence etcd.Fence, previous *uint64, next ring.Topology) error {
	verdict := etcd.ErrRefused
	if err := f.when(ctx, func() bool {
		unchanged := f.ring.IsZero()
		if previous != nil {
			unchanged = !f.ring.IsZero() && f.ring.Version() == *previous
		}
		if unchanged && len(f.queue) > 0 && f.queue[0].fence == fence {
			f.ring, verdict = next, nil
		}
		return true
	}); err != nil {
		return err
	}
	return verdict
}

// Campaign implements etcd.Store.
func (f *Fake) Campaign(ctx context.Context, holder string) (etcd.Lease, error) {
	ctx, lose := context.WithCancel(ctx)
	c := &candidate{holder: holder, lose: lose}
	release := func() {
		lose()
		f.change(func() { f.queue = slices.DeleteFunc(f.queue, func(o *candidate) bool { return o == c }) })
	}
	err := f.when(ctx, func() bool {
		f.revision++
		c.fence = etcd.Fence{Key: strconv.FormatInt(f.revision, 10), Revision: f.revision}
		f.queue = append(slices.DeleteFunc(f.queue, func(o *candidate) bool { return o.holder == holder }), c)
		f.announce()
		return true
	})
	if err == nil {
		err = f.when(ctx, func() bool { return len(f.queue) > 0 && f.queue[0] == c })
	}
	if err != nil {
		release()
		return etcd.Lease{}, err
	}
	return etcd.Lease{Fence: c.fence, Lost: ctx.Done(), Release: release}, nil
}

// Holder returns the id of the lease holder, or "".
func (f *Fake) Holder() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.holder()
}

// SetDown begins or ends an outage. One that lasts for etcd.LeaseTTL ends every lease.
func (f *Fake) SetDown(down bool) {
	f.change(func() {
		switch {
		case down && !f.down:
			f.outage = time.AfterFunc(etcd.LeaseTTL, func() { f.change(f.endLeases) })
		case !down && f.down:
			f.outage.Stop()
		}
		f.down = down
	})
}

// Backup returns what Restore needs to bring etcd back to this moment: the stored ring.
func (f *Fake) Backup() ring.Topology {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ring
}

// Restore replaces etcd's data with a backup, which ends every lease.
func (f *Fake) Restore(backup ring.Topology) {
	f.change(func() {
		f.ring = backup
		f.endLeases()
	})
}

// Wipe empties etcd.
func (f *Fake) Wipe() { f.Restore(ring.Topology{}) }

// ExpireLease passes the lease on without telling its holder, as if that had been paused.
func (f *Fake) ExpireLease() {
	f.change(func() { f.queue = f.queue[min(1, len(f.queue)):] })
}

func (f *Fake) holder() string {
	if len(f.queue) == 0 {
		return ""
	}
	return f.queue[0].holder
}

func (f *Fake) endLeases() {
	for _, c := range f.queue {
		c.lose()
	}
	f.queue = nil
}

func (f *Fake) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
	f.announce()
}

func (f *Fake) announce() {
	close(f.changed)
	f.changed = make(chan struct{})
}

// when runs try under the lock, while etcd is up, until it succeeds.
func (f *Fake) when(ctx context.Context, try func() bool) error {
	for ctx.Err() == nil {
		f.mu.Lock()
		done := !f.down && try()
		changed := f.changed
		f.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
