package sim

import (
	"context"
	"time"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/ring"
)

// etcdLink is one process's connection to etcd: it stalls in a pause, and dies with the process.
type etcdLink struct {
	etcd.Store
	node  *Node
	alive context.Context
}

func (l *etcdLink) wait(ctx context.Context) error {
	for l.node.isPaused() {
		if !notify.Wait(ctx, nil, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
	return l.alive.Err()
}

func (l *etcdLink) Publish(ctx context.Context, fence etcd.Fence, previous *uint64, next ring.Topology) error {
	if err := l.wait(ctx); err != nil {
		return err
	}
	return l.Store.Publish(ctx, fence, previous, next)
}

func (l *etcdLink) Campaign(ctx context.Context, holder string) (etcd.Lease, error) {
	if err := l.wait(ctx); err != nil {
		return etcd.Lease{}, err
	}
	lease, err := l.Store.Campaign(ctx, holder)
	release := lease.Release
	lease.Release = func() {
		if l.alive.Err() == nil {
			release()
		} else { // a dead process gives nothing back
			time.AfterFunc(etcd.LeaseTTL, release)
		}
	}
	return lease, err
}
