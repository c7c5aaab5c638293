// Package replica serves a node's copies of segments, whoever leads them: it reads them to
// consumers, fences, fills and deletes them for coordinators, and scrubs them.
//
// It never deletes or trims on its own judgement, and gives consumers only committed records.
package replica

import (
	"context"
	"errors"
	"log/slog"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/pulse"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// Role is the primary or the follower: one who holds open segments.
type Role interface {
	// Mark is how far the segment may be read, or nil if the role does not hold it.
	Mark(store.ID) *segment.Mark
	// Release has the role forget the segment.
	Release(store.ID)
}

// Config is what a Replica needs.
type Config struct {
	Node    string
	Store   *store.Store
	Roles   []Role
	Monitor *pulse.Monitor
	// HealBytesPerSecond limits what the node fetches to fill sealed segments.
	HealBytesPerSecond int
	Logger             *slog.Logger
	Meter              metric.Meter
}

// Replica serves PeerCopyService and BatchService.Read.
type Replica struct {
	Config
	healing         *rate.Limiter
	responses       *rpc.SendBudget
	served, fetched metric.Int64Counter
}

// New returns a replica.
func New(cfg Config) (*Replica, error) {
	r := &Replica{
		Config:    cfg,
		healing:   rate.NewLimiter(rate.Limit(cfg.HealBytesPerSecond), 2*record.MaxBatchBytes),
		responses: rpc.NewSendBudget(readBudgetBytes),
	}
	var errs [2]error
	r.served, errs[0] = cfg.Meter.Int64Counter("braid.read.size", metric.WithUnit("By"), metric.WithDescription("Bytes sent to consumers."))
	r.fetched, errs[1] = cfg.Meter.Int64Counter("braid.heal.size", metric.WithUnit("By"), metric.WithDescription("Bytes fetched to fill copies."))
	r.fetched.Add(context.Background(), 0) // so that the first fill shows as an increase
	return r, errors.Join(errs[:]...)
}

func (r *Replica) release(id store.ID) {
	for _, role := range r.Roles {
		role.Release(id)
	}
}

func badCopy(id store.ID, err error) error {
	return fault.New(logv1.Reason_REASON_BAD_COPY, "segment %d on this node: %v", id.Segment, err)
}

// Fence stops the copy from acknowledging anything more, and tells its end if it can vouch for it.
func (r *Replica) Fence(ctx context.Context, req *replicationv1.FenceRequest) (*replicationv1.FenceResponse, error) {
	spec := segment.Spec(req.GetAssignment())
	defer r.release(spec.ID)
	r.release(spec.ID) // now, so that producers move on, and again for a role that began meanwhile
	answer, err := r.Store.Fence(ctx, spec)
	if err == nil && answer.State == store.Unknown {
		err = store.ErrDamaged
	}
	if err != nil {
		return nil, badCopy(spec.ID, err)
	}
	return &replicationv1.FenceResponse{Torn: answer.Torn, Extent: &replicationv1.Extent{
		End: answer.End, Bytes: answer.Bytes, LastTime: answer.LastTime, Ledger: answer.Ledger.Encode(),
	}}, nil
}

// Delete carries out a vnode's removals.
func (r *Replica) Delete(ctx context.Context, req *replicationv1.DeleteRequest) (*replicationv1.DeleteResponse, error) {
	var group errgroup.Group // together, so that they share syncs
	for _, removal := range req.GetRemovals() {
		group.Go(func() error {
			id := store.ID{Topic: removal.GetTopicId(), Segment: removal.GetSegment()}
			defer r.release(id)
			r.Store.RaiseHorizon(id.Topic, removal.GetHorizon())
			return r.Store.Delete(ctx, id, removal.GetVersion())
		})
	}
	if err := group.Wait(); err != nil {
		return nil, connect.Errorf(connect.CodeUnavailable, "delete copies: %v", err)
	}
	return &replicationv1.DeleteResponse{}, nil
}

// Stat describes a copy.
func (r *Replica) Stat(_ context.Context, req *replicationv1.StatRequest) (*replicationv1.StatResponse, error) {
	id := segment.ID(req.GetSegment())
	info, err := r.Store.Stat(id)
	if err != nil {
		return nil, badCopy(id, err)
	}
	return &replicationv1.StatResponse{
		Copy: &logv1.Copy{Node: r.Node, End: info.Synced, Bytes: info.Bytes, Fenced: info.Fenced, Damaged: info.Damaged},
	}, nil
}

// FindTime finds the first batch appended at or after a time.
func (r *Replica) FindTime(_ context.Context, req *replicationv1.FindTimeRequest) (*replicationv1.FindTimeResponse, error) {
	id := segment.ID(req.GetSegment())
	info, err := r.Store.Stat(id)
	if err == nil && info.End < req.GetEnd() {
		err = store.ErrShort
	}
	if err != nil {
		return nil, badCopy(id, err)
	}
	offset, err := r.Store.Seek(id, req.GetTime())
	if err != nil {
		return nil, badCopy(id, err)
	}
	return &replicationv1.FindTimeResponse{Offset: min(offset, req.GetEnd())}, nil
}
