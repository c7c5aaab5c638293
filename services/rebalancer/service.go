// Package rebalancer holds the etcd lease and, while it does, is the ring's one writer: it forms
// the cluster, moves and splits vnodes, and retires nodes.
//
// A holder remembers nothing that its successor needs. Each round starts from the ring and the
// vnodes' own account of themselves, so any step may be cut short. Nothing on the data path waits
// for this service, and it never gives up data unless an operator has confirmed that.
//
// The work, in the order that it happens:
//
//	service.go   campaigns for the lease
//	route.go     takes an operator's command to the holder
//	tenure.go    runs the holder's rounds, one change at a time
//	takeover.go  makes it the ring's writer; form.go and adopt.go do so for a new cluster or etcd
//	fence.go     brings the vnodes under its epoch, and the ring into line with their members
//	plan.go      picks the moves that are due, and move.go makes them
//	split.go     grows the ring
//	retire.go    drains, removes and replaces nodes
//	recover.go   gives up on a lost majority, and revive.go restarts its vnodes
//
// All of them tell vnodes what to do through command.go, and change the ring through publish.go.
package rebalancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/notify"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// The defaults of Config.
const (
	DefaultReplaceAfter = 10 * time.Minute
	DefaultSettleAfter  = 30 * time.Second
)

const campaignPause = 500 * time.Millisecond

// Directory is the process's view of the cluster.
type Directory interface {
	survey.Directory
	Changed() <-chan struct{}
	Offer(context.Context, ring.Topology) error
}

// Config configures a Service. Only the durations and TracerProvider may be left at zero.
type Config struct {
	// Node is this process's node id.
	Node      string
	Directory Directory
	Etcd      etcd.Store
	// ReplaceAfter is how long a node must be dead before it is removed and its replicas rebuilt.
	ReplaceAfter time.Duration
	// SettleAfter is how long a move that only evens the load must stay planned before it is made.
	SettleAfter    time.Duration
	Logger         *slog.Logger
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// Service implements RebalancerService and PeerRebalancerService.
type Service struct {
	cfg     Config
	dir     Directory
	log     *slog.Logger
	metrics metrics
	tracer  trace.Tracer

	tenure atomic.Pointer[tenure] // nil while the lease is elsewhere
	// foreign is set while etcd holds another cluster's ring.
	foreign atomic.Pointer[error]
}

// New returns a service that campaigns once it runs.
func New(cfg Config) (*Service, error) {
	if cfg.Node == "" || cfg.Directory == nil || cfg.Etcd == nil || cfg.Logger == nil || cfg.MeterProvider == nil {
		return nil, errors.New("rebalancer: the config needs a node, a directory, an etcd, a logger and a meter provider")
	}
	if cfg.ReplaceAfter < 0 || cfg.SettleAfter < 0 {
		return nil, errors.New("--replace-after and --settle-after must not be negative")
	}
	cfg.ReplaceAfter = cmp.Or(cfg.ReplaceAfter, DefaultReplaceAfter)
	cfg.SettleAfter = cmp.Or(cfg.SettleAfter, DefaultSettleAfter)
	s := &Service{cfg: cfg, dir: cfg.Directory, log: cfg.Logger, tracer: newTracer(cfg.TracerProvider)}
	var err error
	if s.metrics, err = newMetrics(cfg.MeterProvider); err != nil {
		return nil, fmt.Errorf("rebalancer: %w", err)
	}
	return s, nil
}

// Register adds the service's procedures to server.
func (s *Service) Register(server *connect.Server) {
	rebalancerv1connect.RegisterRebalancerServiceHandler(server, s)
	rebalancerv1connect.RegisterPeerRebalancerServiceHandler(server, s)
}

// Ready reports whether the cluster is formed. It does not wait for etcd or the lease, because a
// process that also stores data can serve without them.
func (s *Service) Ready() error {
	_, err := s.formedRing()
	return err
}

// Run campaigns for the lease, and does the holder's work whenever it has it, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	var trouble string
	for {
		err := s.serveOneTenure(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the error is the shutdown itself
		}
		if err.Error() != trouble {
			trouble = err.Error()
			s.log.WarnContext(ctx, "not holding the lease", "error", err)
		}
		notify.Wait(ctx, nil, campaignPause)
	}
}

// serveOneTenure returns why it ended.
func (s *Service) serveOneTenure(ctx context.Context) error {
	if _, err := s.describeEtcd(ctx); err != nil {
		return err
	}
	lease, err := s.cfg.Etcd.Campaign(ctx, s.cfg.Node)
	if err != nil {
		return fmt.Errorf("campaign: %w", err)
	}
	defer lease.Release()

	t := newTenure(s, lease)
	s.tenure.Store(t)
	defer s.tenure.Store(nil)
	s.metrics.holding.Add(ctx, 1)
	defer s.metrics.holding.Add(ctx, -1)
	return t.run(ctx)
}

func (s *Service) describeEtcd(ctx context.Context) (etcd.Description, error) {
	// Shorter than a surveyor's patience, so that it hears the reason.
	ctx, cancel := context.WithTimeout(ctx, survey.Patience*3/4)
	defer cancel()
	description, err := s.cfg.Etcd.Describe(ctx)
	if err != nil {
		return description, connect.Errorf(connect.CodeUnavailable,
			"etcd does not answer (%v): start it, or move to another with `braid cluster adopt`", err)
	}
	return description, nil
}

// DescribeLease implements PeerRebalancerService.
func (s *Service) DescribeLease(ctx context.Context, _ *rebalancerv1.DescribeLeaseRequest) (*rebalancerv1.DescribeLeaseResponse, error) {
	own, err := s.describeEtcd(ctx)
	if err != nil {
		return nil, err
	}
	res := &rebalancerv1.DescribeLeaseResponse{EtcdId: own.ID, EtcdMembers: uint32(own.Members), Holder: own.Holder}
	if t := s.tenure.Load(); t != nil {
		res.Trouble = t.trouble.Load().(string)
	}
	return res, nil
}

func (s *Service) formedRing() (ring.Topology, error) {
	current, ok := s.dir.Ring()
	if !ok || current.Forming() {
		return current, fault.NotFormed()
	}
	return current, nil
}
