// Package groups is what a vnode's leader does for the consumer groups of its topics. It admits
// members and takes their commits (members.go), shares out ranges and evicts (keeper.go, which
// acts on attendance.go), streams each member its share (session.go), and answers operators
// (describe.go, admin.go).
//
// Members, holdings and cursors are all in the vnode's log, which alone judges a commit. This
// package keeps only who is connected and since when, so a successor carries on where it
// stopped. It never delivers a record: members read from replicas, like any other reader.
package groups

import (
	"context"
	"log/slog"
	"sync"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/metric"

	"github.com/braid/braid/pkg/cursor"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/coordinator"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/pulse"
)

// Config is what the service needs.
type Config struct {
	Coordinators *coordinator.Service
	Monitor      *pulse.Monitor
	Logger       *slog.Logger
	Meter        metric.Meter
}

// Service serves the groups of the vnodes that this node leads.
type Service struct {
	Config
	evictions metric.Int64Counter

	mu      sync.Mutex // guards keepers, and the sessions of each
	keepers map[keeperKey]*keeper
}

// New returns a service that keeps no group yet.
func New(cfg Config) (*Service, error) {
	s := &Service{Config: cfg, keepers: map[keeperKey]*keeper{}}
	return s, s.registerMetrics()
}

// Register adds the procedures to a router's handlers.
func (s *Service) Register(handlers *connect.Server) {
	logv1connect.RegisterGroupServiceHandler(handlers, s)
	logv1connect.RegisterAssignmentServiceHandler(handlers, s)
}

// Resume looks after the members that a new coordinator has inherited, some of which may never call.
func (s *Service) Resume(c *coordinator.Coordinator) {
	for _, topic := range c.Machine.Topics() {
		s.resume(c, topic)
	}
}

func (s *Service) resume(c *coordinator.Coordinator, topic *metadata.Topic) {
	if hasMembers(topic) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.keeperOf(c, topic)
	}
}

// enter begins a call about a topic's groups. The topic may have come here by a vnode split,
// after Resume.
func (s *Service) enter(ctx context.Context, name string, id uint64) (*coordinator.Coordinator, *metadata.Topic, error) {
	c, topic, err := s.Coordinators.Enter(ctx, name, id)
	if err == nil {
		s.resume(c, topic)
	}
	return c, topic, err
}

// enterWithEnd is enter for a call that needs the topic's present end.
func (s *Service) enterWithEnd(ctx context.Context, name string) (c *coordinator.Coordinator, topic *metadata.Topic, end cursor.Cursor, err error) {
	if c, topic, err = s.enter(ctx, name, 0); err == nil {
		topic, end, err = c.End(ctx, topic)
	}
	return c, topic, end, err
}

// command wraps a change for the log. If topic is not 0, the topic must have that id.
func command(topic uint64, change *replicationv1.GroupCommand) *replicationv1.Command {
	return &replicationv1.Command{TopicId: topic, Change: &replicationv1.Command_Group{Group: change}}
}
