package replica

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/time/rate"

	"github.com/braid/braid/internal/notify"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

const (
	scrubBytesPerSecond = 16 << 20
	// firstScrubAfter leaves a restart alone, yet scrubs a node that restarts daily.
	firstScrubAfter = 10 * time.Minute
	reportEvery     = 2 * time.Second
)

// Scrub looks for damage that nobody reads, slowly, resting for pause after each pass.
func (r *Replica) Scrub(ctx context.Context, pause time.Duration) {
	limiter := rate.NewLimiter(scrubBytesPerSecond, 2*record.MaxBatchBytes)
	for rest := min(pause, firstScrubAfter); notify.Wait(ctx, nil, rest); rest = pause {
		err := r.verifyAll(ctx, limiter, func(*replicationv1.VerifyResponse) error { return nil })
		if err != nil && ctx.Err() == nil {
			r.Logger.Warn("scrub stopped early", "error", err)
		}
	}
}

// Verify scrubs at full speed, for an operator who is waiting.
func (r *Replica) Verify(ctx context.Context, _ *replicationv1.VerifyRequest, stream replicationv1connect.NodeServiceVerifyServerStream) error {
	return r.verifyAll(ctx, rate.NewLimiter(rate.Inf, 0), stream.Send)
}

func (r *Replica) verifyAll(ctx context.Context, limiter *rate.Limiter, tell func(*replicationv1.VerifyResponse) error) error {
	copies := slices.Collect(r.Store.Copies())
	// In a new order each time, so that passes cut short by restarts still reach every copy.
	rand.Shuffle(len(copies), func(i, j int) { copies[i], copies[j] = copies[j], copies[i] })
	total, checked := uint64(len(copies)), uint64(0)
	if err := tell(&replicationv1.VerifyResponse{TotalCopies: total}); err != nil {
		return err
	}
	for i, spec := range copies {
		size, err := r.Store.Verify(ctx, spec.ID, limiter)
		checked += size
		progress := &replicationv1.VerifyResponse{TotalCopies: total, CheckedCopies: uint64(i + 1), CheckedBytes: checked}
		switch {
		case errors.Is(err, store.ErrDamaged):
			progress.DamagedTopic, progress.DamagedSegment = spec.TopicName, spec.Segment
		case err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrDeleted):
			return connect.Errorf(connect.CodeUnavailable, "verify segment %d of topic %q: %v", spec.Segment, spec.TopicName, err)
		}
		if err := tell(progress); err != nil {
			return err
		}
	}
	return nil
}

// Salvage describes what is intact of a copy, from its base on.
func (r *Replica) Salvage(ctx context.Context, req *replicationv1.SalvageRequest) (*replicationv1.SalvageResponse, error) {
	spec, ledger := segment.Spec(req.GetAssignment()), &record.Ledger{}
	extent := &replicationv1.Extent{End: spec.Base}
	buf := readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buf)
	for ctx.Err() == nil {
		batches, err := r.Store.Read(spec.ID, extent.GetEnd(), math.MaxUint64, buf[:0])
		damaged := errors.Is(err, store.ErrDamaged)
		if err != nil && !damaged && !errors.Is(err, store.ErrNotFound) {
			return nil, badCopy(spec.ID, err)
		}
		if len(batches) == 0 {
			extent.Ledger = ledger.Encode()
			return &replicationv1.SalvageResponse{Extent: extent, Damaged: damaged}, nil
		}
		for batch := range record.Batches(batches) {
			ledger.Observe(batch)
			extent.End, extent.Bytes, extent.LastTime = batch.End(), extent.GetBytes()+uint64(len(batch)), batch.Time()
		}
	}
	return nil, ctx.Err()
}

// ReportDamage tells the coordinators of damaged copies, when found is raised and then again
// and again until they are repaired.
func (r *Replica) ReportDamage(ctx context.Context, found notify.Signal, coordinators replicationv1connect.PeerCoordinatorServiceClient) {
	for notify.Wait(ctx, found, reportEvery) {
		for _, spec := range r.Store.Damaged() {
			_, err := coordinators.ReportDamage(ctx, &replicationv1.ReportDamageRequest{
				Topic: spec.TopicName, TopicId: spec.Topic, Segment: spec.Segment, Node: r.Node,
			})
			if err != nil && ctx.Err() == nil {
				r.Logger.Warn("cannot report a damaged copy", "topic", spec.TopicName, "segment", spec.Segment, "error", err)
			}
		}
	}
}
