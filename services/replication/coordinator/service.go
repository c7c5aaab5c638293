// Package coordinator is what a vnode's leader does for its topics. It answers for them
// (topics.go, reading.go, seek.go), opens and seals their segments (open.go, seal.go), notices
// failures (watch.go, inspect.go), keeps copies whole and in their place (heal.go, move.go), and
// splits, merges and expires (scale.go, reshape.go, retention.go).
//
// A coordinator keeps nothing that matters outside the vnode's log. Any step may be cut short
// or repeated by a successor, and one that has been deposed can only make work, never harm.
package coordinator

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/directory"
	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/pulse"
	"github.com/braid/braid/services/replication/rafthost"
	"github.com/braid/braid/services/replication/router"
	"github.com/braid/braid/services/replication/scaling"
)

const turnsAtOnce, turnLength = 16, time.Second

// Config is what coordinators need.
type Config struct {
	Directory *directory.Directory
	Monitor   *pulse.Monitor
	// Leader is a vnode's leader as this node's own replica knows it, or "".
	Leader func(vnode uint32) string
	// Peers reaches the coordinator of any vnode.
	Peers replicationv1connect.PeerCoordinatorServiceClient
	// OnLead is told of each new coordinator, and must not block.
	OnLead func(*Coordinator)

	// A segment rolls at SegmentBytes, at SegmentAge, or after SegmentIdle without a batch.
	SegmentBytes            uint64
	SegmentAge, SegmentIdle time.Duration
	Scaling                 scaling.Config

	Logger *slog.Logger
	Tracer trace.Tracer
	Meter  metric.Meter
}

// Service runs the coordinators of the vnodes that this node leads, and hands them their calls.
type Service struct {
	Config
	seals metric.Int64Counter
	// A node's failure can leave thousands of segments to seal and fill. They take turns, across
	// all vnodes, so that those for which a writer waits find the disks and the vnodes' logs free.
	sealing, filling notify.Turns

	mu           sync.Mutex
	coordinators map[uint32]*Coordinator
}

// New returns a service that coordinates nothing yet.
func New(cfg Config) (*Service, error) {
	s := &Service{
		Config: cfg, coordinators: map[uint32]*Coordinator{},
		sealing: notify.NewTurns(turnsAtOnce, turnLength), filling: notify.NewTurns(turnsAtOnce, turnLength),
	}
	return s, s.registerMetrics()
}

// Register adds the procedures to a router's handlers.
func (s *Service) Register(handlers *connect.Server) {
	logv1connect.RegisterTopicServiceHandler(handlers, s)
	logv1connect.RegisterRouteServiceHandler(handlers, s)
	replicationv1connect.RegisterPeerCoordinatorServiceHandler(handlers, s)
}

// Coordinators lists those of the vnodes that this node leads.
func (s *Service) Coordinators() []*Coordinator {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.coordinators))
}

// Lead coordinates a vnode until ctx, which is one term of its leadership, ends.
func (s *Service) Lead(ctx context.Context, group *rafthost.Group) {
	c := newCoordinator(ctx, s, group)
	s.mu.Lock()
	s.coordinators[group.ID()] = c
	s.mu.Unlock()

	c.Tasks.Go(c.watch)
	c.Tasks.Go(c.heal)
	s.OnLead(c)
	<-ctx.Done()
	c.Tasks.Stop()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.coordinators[group.ID()] == c {
		delete(s.coordinators, group.ID())
	}
}

// coordinator is the one that a call was routed to. Its state may be behind.
func (s *Service) coordinator(ctx context.Context) (*Coordinator, error) {
	vnode := router.Vnode(ctx)
	s.mu.Lock()
	c := s.coordinators[vnode]
	s.mu.Unlock()
	if c == nil || c.term.Err() != nil {
		return nil, s.notCoordinator(vnode)
	}
	return c, nil
}

// current is coordinator, with a state that has every change made before the call.
func (s *Service) current(ctx context.Context) (*Coordinator, error) {
	c, err := s.coordinator(ctx)
	if err != nil {
		return nil, err
	}
	return c, c.explain(c.group.Barrier(ctx))
}

// Propose commits a caller's command about the topic of that name, with no read before it.
func (s *Service) Propose(ctx context.Context, name string, cmd *replicationv1.Command) (*metadata.Topic, error) {
	c, err := s.coordinator(ctx)
	if err != nil {
		return nil, err
	}
	cmd.Topic = name
	return c.propose(ctx, cmd)
}

// Enter begins a call about a topic: it gives the coordinator that the call was routed to, and
// the topic with every change made before the call. If id is not 0, the topic must have it.
func (s *Service) Enter(ctx context.Context, name string, id uint64) (*Coordinator, *metadata.Topic, error) {
	c, err := s.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	topic, err := c.Machine.Topic(name, id)
	return c, topic, err
}

func (s *Service) notCoordinator(vnode uint32) error {
	return fault.With(connect.Errorf(connect.CodeUnavailable, "vnode %d has no leader at the node that was asked", vnode),
		&logv1.ErrorDetail{Reason: logv1.Reason_REASON_NOT_COORDINATOR, Coordinator: s.Leader(vnode)})
}
