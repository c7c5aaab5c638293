package replication

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/notify"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/replication/pulse"
	"github.com/braid/braid/services/replication/store"
)

const (
	// diskStalledAfter is how long one write or sync may take before writes move elsewhere.
	diskStalledAfter = 3 * time.Second
	// A node is short of disk below lowDisk free, and stays so until it is above amplyFree.
	lowDisk, amplyFree = 0.05, 0.10
	announceEvery      = 2 * time.Second
)

// health is what the node says of itself: to peers in its pulse, to operators, and to placement.
type health struct {
	cfg     Config
	boot    string
	store   *store.Store
	heart   pulse.Heart
	leaving atomic.Bool
}

func newHealth(cfg Config, boot string, s *store.Store) *health {
	h := &health{cfg: cfg, boot: boot, store: s}
	h.heart.Status = h.status
	return h
}

func (h *health) status() *replicationv1.NodeStatus {
	disk := h.store.Health()
	status := &replicationv1.NodeStatus{Boot: h.boot, DiskFreeBytes: disk.Free, DiskTotalBytes: disk.Total}
	switch {
	case h.leaving.Load():
		status.Trouble = "shutting down"
	case disk.Full:
		status.Trouble = "the disk is full"
	case disk.Err != nil:
		status.Trouble = fmt.Sprintf("the disk has failed: %q", disk.Err)
	case disk.Stalled > diskStalledAfter:
		status.Trouble = fmt.Sprintf("the disk has stalled for %s", disk.Stalled.Round(time.Second))
	}
	return status
}

func (h *health) leave() {
	h.leaving.Store(true)
	h.heart.Early.Raise()
}

// DescribeNode tells an operator how the node is doing.
func (h *health) DescribeNode(context.Context, *replicationv1.DescribeNodeRequest) (*replicationv1.DescribeNodeResponse, error) {
	return &replicationv1.DescribeNodeResponse{Node: h.cfg.Node, Status: h.status(), DamagedCopies: uint64(len(h.store.Damaged()))}, nil
}

// announceDisk keeps the attribute by which placement spares a node that is short of disk,
// and coordinators move sealed segments off it.
func (h *health) announceDisk(ctx context.Context) {
	membership := membershipv1connect.NewMembershipServiceClient(h.cfg.Local)
	for notify.Wait(ctx, nil, announceEvery) {
		self, _ := h.cfg.Directory.Member(h.cfg.Node)
		announced, disk := self.GetAttributes()[placement.DiskAttribute] == placement.DiskLow, h.store.Health()
		change := &membershipv1.SetAttributesRequest{}
		switch free, total := float64(disk.Free), float64(disk.Total); {
		case !announced && (disk.Full || free < lowDisk*total):
			change.Attributes = map[string]string{placement.DiskAttribute: placement.DiskLow}
		case announced && !disk.Full && free >= amplyFree*total:
			change.Remove = []string{placement.DiskAttribute}
		default:
			continue
		}
		if _, err := membership.SetAttributes(ctx, change); err != nil && ctx.Err() == nil {
			h.cfg.Logger.Warn("cannot announce the state of the disk", "error", err)
		}
	}
}
