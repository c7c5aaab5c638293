// Package etcd keeps the two things that Braid entrusts to etcd: the lease that elects the ring's
// one writer, and the ring's durable record. It can also run an etcd inside the process.
//
// Nothing on the data path may use it, and it never decides what the ring should be.
package etcd

import (
	"context"
	"errors"
	"time"

	"github.com/braid/braid/pkg/ring"
)

// LeaseTTL is how long a lease outlives a holder that has died. etcd notices within a further
// half second.
const LeaseTTL = 3 * time.Second

// ErrRefused means that a guard of Publish failed, and nothing was written.
var ErrRefused = errors.New("the lease is lost, or the ring in etcd has changed")

// Store is one etcd. While that is down, calls wait until their context ends.
type Store interface {
	// Describe identifies the etcd and its lease holder.
	Describe(ctx context.Context) (Description, error)
	// Load returns the stored ring, which is zero if there is none.
	Load(ctx context.Context) (ring.Topology, error)
	// Publish stores next, provided that the fence's lease is still held and that the stored
	// version is previous. A nil previous demands that no ring is stored.
	Publish(ctx context.Context, fence Fence, previous *uint64, next ring.Topology) error
	// Campaign waits for the lease. It first withdraws any that an earlier process left under the
	// same holder id. The lease ends with ctx, and must be released even then.
	Campaign(ctx context.Context, holder string) (Lease, error)
}

// Description identifies an etcd.
type Description struct {
	// ID is etcd's cluster id. A wiped etcd has the same one if it is started as before.
	ID      string
	Members int
	// Holder is empty while nobody holds the lease.
	Holder string
	// Contested is set while another candidate waits for the lease.
	Contested bool
}

// Fence proves a lease: its election key, and the revision that created the key.
type Fence struct {
	Key      string
	Revision int64
}

// Lease is the right to publish.
type Lease struct {
	Fence Fence
	// Lost is closed some time after the lease has ended. Only Publish knows for certain.
	Lost <-chan struct{}
	// Release gives the lease up, so that a successor need not wait for it to expire.
	Release func()
}
