// Package replication is the storage node. It only assembles its packages, each of one job:
//
//	rafthost     runs the vnodes' raft groups
//	metadata     is a vnode's state machine
//	coordinator  is what a vnode's leader does for its topics
//	groups       is what that leader does for consumer groups
//	router       brings a call to that leader
//	primary      leads open segments, and acknowledges at quorum
//	follower     stores what primaries ship
//	replica      reads, fences, fills and scrubs copies
//	store        keeps copies on disk
//	pulse        notices that a node has failed
//	logapi       is the plain API, on top of the Go client
//
// It reaches the other services through the directory, and needs none of them on the data path.
package replication

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/services/replication/coordinator"
	"github.com/braid/braid/services/replication/follower"
	"github.com/braid/braid/services/replication/groups"
	"github.com/braid/braid/services/replication/logapi"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/primary"
	"github.com/braid/braid/services/replication/pulse"
	"github.com/braid/braid/services/replication/rafthost"
	"github.com/braid/braid/services/replication/replica"
	"github.com/braid/braid/services/replication/router"
	"github.com/braid/braid/services/replication/store"
)

// drainTimeout leaves the rest of a shutdown its time when no coordinator is there to seal.
const drainTimeout = 2 * time.Second

// Service is one replication node.
type Service struct {
	cfg    Config
	tasks  *notify.Tasks
	damage notify.Signal
	peers  replicationv1connect.PeerCoordinatorServiceClient

	store        *store.Store
	host         *rafthost.Host
	coordinators *coordinator.Service
	groups       *groups.Service
	router       *router.Router
	primary      *primary.Primary
	follower     *follower.Follower
	replica      *replica.Replica
	health       *health
	plain        *logapi.Service
}

// New opens the node's stores. Run must follow, and closes them.
func New(cfg Config) (_ *Service, err error) {
	cfg = cfg.withDefaults()
	s := &Service{
		cfg: cfg, tasks: notify.NewTasks(context.Background()), damage: notify.NewSignal(),
		peers: replicationv1connect.NewPeerCoordinatorServiceClient(cfg.Local), plain: logapi.New(cfg.Directory),
	}
	s.store, err = store.Open(store.Config{
		FS: cfg.FS, Dir: cfg.FS.PathJoin(cfg.Dir, "segments"), Fresh: cfg.Fresh, OnDamage: func(store.Spec) { s.damage.Raise() },
		JournalBytes: cfg.JournalBytes, ReserveBytes: cfg.ReserveBytes, Logger: cfg.Logger, MeterProvider: cfg.MeterProvider,
	})
	if err != nil {
		return nil, err
	}
	monitor := pulse.NewMonitor(cfg.Directory, s.tasks)
	if err = s.assembleSegments(monitor); err == nil {
		err = s.assembleVnodes(monitor)
	}
	if err != nil {
		return nil, errors.Join(err, s.store.Close())
	}
	return s, nil
}

func (s *Service) assembleSegments(monitor *pulse.Monitor) (err error) {
	cfg, boot := s.cfg, rand.Text()
	s.follower = follower.New(s.store, cfg.tracer())
	s.primary, err = primary.New(primary.Config{
		Node: cfg.Node, Boot: boot, Store: s.store, Monitor: monitor, Tasks: s.tasks,
		Logger: cfg.Logger, Tracer: cfg.tracer(), Meter: cfg.meter(),
	})
	if err != nil {
		return err
	}
	s.replica, err = replica.New(replica.Config{
		Node: cfg.Node, Store: s.store, Roles: []replica.Role{s.primary, s.follower}, Monitor: monitor,
		HealBytesPerSecond: cfg.HealBytesPerSecond, Logger: cfg.Logger, Meter: cfg.meter(),
	})
	s.health = newHealth(cfg, boot, s.store)
	return err
}

func (s *Service) assembleVnodes(monitor *pulse.Monitor) (err error) {
	cfg := s.cfg
	s.coordinators, err = coordinator.New(coordinator.Config{
		Directory: cfg.Directory, Monitor: monitor, Leader: s.leader, Peers: s.peers,
		OnLead:       func(c *coordinator.Coordinator) { s.groups.Resume(c) },
		SegmentBytes: cfg.SegmentBytes, SegmentAge: cfg.SegmentAge, SegmentIdle: cfg.SegmentIdle, Scaling: cfg.Scaling,
		Logger: cfg.Logger, Tracer: cfg.tracer(), Meter: cfg.meter(),
	})
	if err != nil {
		return err
	}
	s.groups, err = groups.New(groups.Config{Coordinators: s.coordinators, Monitor: monitor, Logger: cfg.Logger, Meter: cfg.meter()})
	if err != nil {
		return err
	}
	handlers := connect.NewServer()
	s.coordinators.Register(handlers)
	s.groups.Register(handlers)
	s.router = router.New(router.Config{
		Node: cfg.Node, Ring: cfg.Directory.Ring, Address: s.address, Leader: s.leader, Monitor: monitor, Handlers: handlers,
	})
	s.host, err = rafthost.New(rafthost.Config{
		Node: cfg.Node, FS: cfg.FS, Dir: cfg.FS.PathJoin(cfg.Dir, "raft"), Fresh: cfg.Fresh,
		Dial: cfg.Directory.Client, Locate: s.locate, Lead: s.coordinators.Lead,
		NewMachine: func(uint32) rafthost.Machine { return metadata.New() },
		Genesis: func(req *replicationv1.FormVnodeRequest) []byte {
			return metadata.Genesis(keyspace.Span{Lo: req.GetArcLo(), Hi: req.GetArcHi()}, req.GetDormant())
		},
		Dormant: func(m rafthost.Machine) bool { return m.(*metadata.Machine).Dormant() },
		Logger:  cfg.Logger, MeterProvider: cfg.MeterProvider,
	})
	return err
}

func (s *Service) leader(vnode uint32) string {
	if group, ok := s.host.Group(vnode); ok {
		return group.Leader()
	}
	return ""
}

func (s *Service) address(node string) string {
	member, _ := s.cfg.Directory.Member(node)
	return member.GetClientAddress()
}

func (s *Service) locate(id uint32) []string {
	topology, _ := s.cfg.Directory.Ring()
	vnode, _ := topology.Vnode(id)
	return vnode.Nodes
}

// Register adds the node's procedures to server.
func (s *Service) Register(server *connect.Server) {
	s.host.Register(server)
	s.router.Register(server)
	s.plain.Register(server)
	logv1connect.RegisterBatchServiceHandler(server, struct {
		*primary.Primary
		*replica.Replica
	}{s.primary, s.replica})
	replicationv1connect.RegisterNodeServiceHandler(server, struct {
		*health
		*replica.Replica
	}{s.health, s.replica})
	replicationv1connect.RegisterPeerPrimaryServiceHandler(server, s.primary)
	replicationv1connect.RegisterPeerFollowerServiceHandler(server, s.follower)
	replicationv1connect.RegisterPeerCopyServiceHandler(server, s.replica)
	replicationv1connect.RegisterPeerPulseServiceHandler(server, &s.health.heart)
}

// Run serves until ctx ends, or until the node must stop, and then says why.
func (s *Service) Run(ctx context.Context) error {
	s.tasks.Go(s.health.announceDisk)
	s.tasks.Go(s.plain.Run)
	s.tasks.Go(func(ctx context.Context) { s.replica.Scrub(ctx, s.cfg.ScrubPause) })
	s.tasks.Go(func(ctx context.Context) { s.replica.ReportDamage(ctx, s.damage, s.peers) })
	err := s.host.Run(ctx)
	s.tasks.Stop()
	return errors.Join(err, s.store.Close())
}

// Ready tells why the node cannot serve its share of a formed cluster.
func (s *Service) Ready() error {
	if topology, ok := s.cfg.Directory.Ring(); !ok || topology.Forming() {
		return router.ErrNotFormed
	}
	return s.host.Ready()
}

// HandOver prepares for a shutdown that producers do not notice: it has the node's open
// segments sealed, and gives away its vnode leaderships.
func (s *Service) HandOver(ctx context.Context) error {
	s.health.leave()
	draining, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	return errors.Join(s.primary.Drain(draining), s.host.HandOver(ctx))
}
