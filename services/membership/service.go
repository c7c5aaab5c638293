// Package membership is the SWIM agent that every process hosts. It owns the process's view of who
// is in the cluster, its incarnation and attributes, and its copy of the newest ring, and it spreads
// all of them by gossip.
//
// It must never announce an incarnation that its disk does not cover, accept a ring or a member of
// another cluster, or make a probe wait for the disk.
//
// The roster holds the state and makes the decisions. The other files are the loops and handlers
// that feed it: probe.go finds the dead, gossip.go carries news, sync.go and join.go repair what
// gossip missed, ring.go carries the ring, and api.go serves users.
package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
)

// Service is one member's agent.
type Service struct {
	cfg    Config
	log    *slog.Logger
	roster *roster
	rings  *ringKeeper

	// saving is held from reading what to save until the roster knows that it is on disk.
	saving *semaphore.Weighted
	// ringPushes counts the members still to be shown the stamp of a new ring.
	ringPushes atomic.Int64
	metrics    metrics

	tasks   sync.WaitGroup // only Run and its own goroutines add to it
	stopped chan struct{}
}

// New loads the member's state and raises its incarnation on disk.
func New(cfg Config) (*Service, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	s := &Service{cfg: cfg, log: cfg.Logger, saving: semaphore.NewWeighted(1), stopped: make(chan struct{})}
	if err := s.restore(); err != nil {
		return nil, err
	}
	var err error
	if s.rings, err = openRingKeeper(cfg, s.pushRing); err != nil {
		return nil, err
	}
	if err := s.metrics.open(cfg.MeterProvider); err != nil {
		return nil, fmt.Errorf("create membership metrics: %w", err)
	}
	return s, nil
}

// Register adds the public and the peer procedures to server.
func (s *Service) Register(server *connect.Server) {
	membershipv1connect.RegisterMembershipServiceHandler(server, api{s})
	membershipv1connect.RegisterPeerGossipServiceHandler(server, gossipHandler{s})
	membershipv1connect.RegisterPeerRingServiceHandler(server, ringHandler{s})
}

// Run takes part in the protocol until ctx ends. It then tells the cluster that this member has
// left, which takes at most a quarter of a second. It may be called once.
func (s *Service) Run(ctx context.Context) error {
	defer close(s.stopped)
	gauges, err := s.observe()
	if err != nil {
		return fmt.Errorf("observe membership metrics: %w", err)
	}
	for _, loop := range []func(context.Context){s.probeLoop, s.verdictLoop, s.spreadLoop, s.repairLoop, s.saveLoop} {
		s.tasks.Go(func() { loop(ctx) })
	}
	for _, seed := range s.cfg.Join {
		s.tasks.Go(func() { s.joinLoop(ctx, seed) })
	}
	s.rejoin(ctx)

	<-ctx.Done()
	s.leave(context.WithoutCancel(ctx))
	s.tasks.Wait()
	return gauges.Unregister()
}

// Ready returns nil once the member holds the ring of a formed cluster.
func (s *Service) Ready() error {
	if s.rings.current().message == nil {
		return errors.New("this node has seen no ring: run `braid cluster init`, or start it with --join to reach a formed cluster")
	}
	return nil
}

// watch calls send now and after each change, until the caller or the service stops.
func (s *Service) watch(ctx context.Context, changes *notify.Broadcast, send func() error) error {
	for {
		changed := changes.Next()
		if err := send(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.stopped:
			return connect.NewError(connect.CodeUnavailable, "this member is shutting down; watch another")
		}
	}
}
