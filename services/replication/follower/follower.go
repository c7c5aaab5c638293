// Package follower stores the batches that primaries ship, and reports how far each copy is synced.
//
// It never reports what is only in memory, never leaves a gap, and never resumes a copy after a
// fence or a restart: such a copy is brought to its sealed end by the coordinator.
package follower

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/trace"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// Follower follows the open segments that other nodes lead. It serves PeerFollowerService.
type Follower struct {
	store  *store.Store
	tracer trace.Tracer

	mu     sync.Mutex
	copies map[store.ID]*openCopy
}

// New returns a follower of nothing.
func New(s *store.Store, tracer trace.Tracer) *Follower {
	return &Follower{store: s, tracer: tracer, copies: map[store.ID]*openCopy{}}
}

// Replicate serves one primary's stream.
func (f *Follower) Replicate(ctx context.Context, stream replicationv1connect.PeerFollowerServiceReplicateServerStream) error {
	out, ctx := segment.NewOutbox(ctx, func(latest *receipts) error {
		return stream.Send(&replicationv1.ReplicateResponse{Receipts: slices.Collect(maps.Values(*latest))})
	})
	defer f.detach(out)
	defer out.Close()
	for {
		req, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// ctx has ended if receipts can no longer be sent, and the primary must then open a new stream.
		if err := cmp.Or(ctx.Err(), f.store.WaitRoom(ctx)); err != nil {
			return err
		}
		for _, shipment := range req.GetShipments() {
			if c := f.copyFor(shipment); c != nil {
				c.take(shipment, out, f.tracer)
			} else {
				post(out, &replicationv1.Receipt{Segment: shipment.GetSegment(), Refused: true})
			}
		}
	}
}

func (f *Follower) find(id store.ID) *openCopy {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.copies[id]
}

// copyFor finds or begins the copy that a shipment continues, or returns nil.
func (f *Follower) copyFor(shipment *replicationv1.Shipment) *openCopy {
	if c := f.find(segment.ID(shipment.GetSegment())); c != nil || shipment.GetAssignment() == nil {
		return c
	}
	spec := segment.Spec(shipment.GetAssignment())
	c := &openCopy{ref: shipment.GetSegment(), end: spec.Base, synced: spec.Base}
	var err error
	if c.writer, err = f.store.Create(spec, c.onSync); err != nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.copies[spec.ID] = c
	return c
}

// detach sends the readers of a broken stream's copies elsewhere.
func (f *Follower) detach(out *outbox) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.copies {
		c.detach(out)
	}
}

// Mark is how far a followed segment can be read here. It is nil unless the primary is in touch.
func (f *Follower) Mark(id store.ID) *segment.Mark {
	if c := f.find(id); c != nil {
		return c.read()
	}
	return nil
}

// Release forgets a segment that is being fenced, sealed or deleted.
func (f *Follower) Release(id store.ID) {
	f.mu.Lock()
	c := f.copies[id]
	delete(f.copies, id)
	f.mu.Unlock()
	if c != nil {
		c.release()
	}
}

// receipts holds the latest receipt of each segment.
type receipts map[store.ID]*replicationv1.Receipt

type outbox = segment.Outbox[receipts]

func post(out *outbox, receipt *replicationv1.Receipt) {
	out.Add(func(latest *receipts) {
		if *latest == nil {
			*latest = receipts{}
		}
		(*latest)[segment.ID(receipt.GetSegment())] = receipt
	})
}
