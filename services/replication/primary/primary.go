// Package primary leads open segments: it orders producers' batches, has them stored here and
// on the followers, and acknowledges each once a quorum has synced it.
//
// A batch goes from append.go (checked) to lead.go (ordered, stored) to link.go (shipped), and
// its acknowledgement comes back the same way. The package never decides a segment's fate: it
// only stops taking batches, and the coordinator seals. It leads a segment at most once.
package primary

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/pulse"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// Config is what a Primary needs.
type Config struct {
	// Node is this node's id, and Boot tells this start of it from every other.
	Node, Boot string
	Store      *store.Store
	Monitor    *pulse.Monitor
	// Tasks runs the links to followers.
	Tasks  *notify.Tasks
	Logger *slog.Logger
	Tracer trace.Tracer
	Meter  metric.Meter
}

// Primary leads this node's open segments. It serves PeerPrimaryService and BatchService.Append.
type Primary struct {
	Config
	metrics  metrics
	released notify.Broadcast
	active   activity // of this node's store

	mu       sync.RWMutex
	leads    map[store.ID]*lead
	links    map[string]*link // by follower
	draining bool
}

// New returns a primary that leads nothing.
func New(cfg Config) (*Primary, error) {
	p := &Primary{Config: cfg, leads: map[store.ID]*lead{}, links: map[string]*link{}}
	return p, p.metrics.register(cfg.Meter)
}

var errClosed = fault.New(logv1.Reason_REASON_SEGMENT_CLOSED, "the segment takes no more batches on this node")

func (p *Primary) find(id store.ID) *lead {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.leads[id]
}

// Lead begins to lead a segment, or confirms that it still takes batches.
func (p *Primary) Lead(_ context.Context, req *replicationv1.LeadRequest) (*replicationv1.LeadResponse, error) {
	if l := p.find(segment.ID(req.GetAssignment().GetSegment())); l != nil {
		if l.isClosed() {
			return nil, errClosed
		}
		return &replicationv1.LeadResponse{}, nil
	}
	if req.GetBoot() != p.Boot {
		return nil, fault.New(logv1.Reason_REASON_SEGMENT_CLOSED, "the segment's primary has restarted")
	}
	// The store creates a copy once and never again, so a late repeat cannot revive the segment.
	l, err := newLead(p, req)
	if err != nil {
		return nil, fault.New(logv1.Reason_REASON_SEGMENT_CLOSED, "cannot lead the segment: %v", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.draining {
		return nil, errClosed
	}
	for _, f := range l.feeds {
		f.link = p.linkTo(f.node)
		f.active = &f.link.active
		f.link.add(f)
	}
	p.leads[l.id] = l
	return &replicationv1.LeadResponse{}, nil
}

// Close stops a segment, and describes it once all of it has committed.
func (p *Primary) Close(ctx context.Context, req *replicationv1.CloseRequest) (*replicationv1.CloseResponse, error) {
	l := p.find(segment.ID(req.GetSegment()))
	if l == nil {
		return nil, errClosed
	}
	extent := l.close()
	for {
		switch commit, moved := l.mark.Watch(); {
		case commit == extent.GetEnd():
			return &replicationv1.CloseResponse{Extent: extent}, nil
		case moved == nil:
			return nil, errClosed
		default:
			select {
			case <-moved:
			case <-l.deserted:
				l.deserted.Raise() // for the next caller
				return nil, connect.Errorf(connect.CodeUnavailable, "too few followers still take the segment")
			case <-ctx.Done():
				return nil, connect.Errorf(connect.CodeUnavailable, "the segment's tail has not committed")
			}
		}
	}
}

// Survey reports on segments.
func (p *Primary) Survey(_ context.Context, req *replicationv1.SurveyRequest) (*replicationv1.SurveyResponse, error) {
	res := &replicationv1.SurveyResponse{}
	for _, ref := range req.GetSegments() {
		progress := &replicationv1.Progress{}
		if l := p.find(segment.ID(ref)); l != nil {
			progress = l.progress()
		}
		res.Segments = append(res.Segments, progress)
	}
	return res, nil
}

// Mark is the commit mark of a segment that this node leads, or nil.
func (p *Primary) Mark(id store.ID) *segment.Mark {
	if l := p.find(id); l != nil {
		return &l.mark
	}
	return nil
}

// Release forgets a segment that is being fenced, sealed or deleted. Its waiting batches are
// left in doubt, and their producers ask the next segment.
func (p *Primary) Release(id store.ID) {
	p.mu.Lock()
	l := p.leads[id]
	delete(p.leads, id)
	p.mu.Unlock()
	if l != nil {
		l.release()
		p.released.Raise()
	}
}

// Drain closes every segment and refuses new ones. It returns once the coordinators have
// sealed them all, or ctx has ended.
func (p *Primary) Drain(ctx context.Context) error {
	for {
		released := p.released.Next()
		p.mu.Lock()
		p.draining = true
		for _, l := range p.leads {
			l.stop()
		}
		left := len(p.leads)
		p.mu.Unlock()
		if left == 0 {
			return nil
		}
		select {
		case <-released:
		case <-ctx.Done():
			return errors.New("some open segments were not sealed in time")
		}
	}
}
