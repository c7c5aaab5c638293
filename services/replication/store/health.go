package store

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"

	"github.com/braid/braid/internal/notify"
)

const (
	// monitorInterval is how often free space is measured, and a failed disk is tried again.
	monitorInterval     = time.Second
	defaultReserveBytes = 512 << 20
)

// space is what is known of the file system's free space.
type space struct {
	usage atomic.Pointer[vfs.DiskUsage]
	// full refuses appends. exhausted refuses Fill as well, which seals need to go on longer.
	full, exhausted atomic.Bool
	// allowance is how much may be written before the measurement is stale. Fast writers
	// would otherwise run through the reserve between two ticks.
	allowance atomic.Int64
	stale     notify.Signal
}

func (p *space) consume(bytes int64) {
	if p.allowance.Add(-bytes) < 0 {
		p.stale.Raise()
	}
}

// Health describes the disk, without touching it.
func (s *Store) Health() Health {
	stalled, err := s.disk.Status()
	usage := s.space.usage.Load()
	return Health{Err: err, Stalled: stalled, Free: usage.AvailBytes, Total: usage.TotalBytes, Used: usage.UsedBytes, Full: s.space.full.Load()}
}

func (s *Store) measureSpace() {
	usage, err := s.cfg.FS.GetDiskUsage(s.cfg.Dir)
	reserve, allowance := uint64(0), int64(math.MaxInt64)
	if err == nil {
		reserve = cmp.Or(s.cfg.ReserveBytes, min(defaultReserveBytes, usage.TotalBytes/8))
		allowance = int64(reserve / 8)
	}
	s.space.usage.Store(&usage)
	s.space.allowance.Store(allowance)
	s.space.exhausted.Store(usage.AvailBytes < reserve/2)
	full := usage.AvailBytes < reserve
	if was := s.space.full.Swap(full); full && !was {
		s.cfg.Logger.Warn("disk is full, so this node takes no more records", "free", usage.AvailBytes, "reserve", reserve)
	}
}

// monitor keeps the free space current, and brings the store back after a failure of the disk.
func (s *Store) monitor() {
	tick := time.NewTicker(monitorInterval)
	defer tick.Stop()
	for failing := false; ; {
		select {
		case <-s.life.Done():
			return
		case <-s.space.stale:
			s.measureSpace()
			continue
		case <-tick.C:
			s.measureSpace()
		}
		_, err := s.disk.Status()
		if err == nil {
			continue
		}
		if !failing {
			s.cfg.Logger.Error("disk failed a write or sync", "error", err)
		}
		if failing = s.disk.Recover(s.mend) != nil; !failing {
			s.cfg.Logger.Info("disk works again")
		}
	}
}

// mend flushes the copies whose write or sync failed, and syncs the inventory.
func (s *Store) mend() error {
	failed := map[ID]int64{}
	s.mu.Lock()
	for id, r := range s.replicas {
		r.locked(func() {
			if r.content != nil && r.content.failed != nil {
				failed[id] = math.MaxInt64
			}
		})
	}
	s.mu.Unlock()
	return errors.Join(s.checkpoint(failed, func() {}), s.inventory.Sync())
}

func (s *Store) observe(meter metric.Meter) (metric.Registration, error) {
	free, freeErr := meter.Int64ObservableGauge("braid.store.free", metric.WithUnit("By"),
		metric.WithDescription("Free space of the store's file system."))
	queued, queuedErr := meter.Int64ObservableGauge("braid.store.queued", metric.WithUnit("By"),
		metric.WithDescription("Bytes that are appended and not yet synced."))
	damaged, damagedErr := meter.Int64ObservableGauge("braid.store.damaged", metric.WithUnit("{copy}"),
		metric.WithDescription("Copies of segments that are damaged and not yet rebuilt."))
	if err := errors.Join(freeErr, queuedErr, damagedErr); err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(free, int64(s.Health().Free))
		o.ObserveInt64(queued, s.backlog.size())
		o.ObserveInt64(damaged, int64(len(s.inventory.Damaged())))
		return nil
	}, free, queued, damaged)
}
