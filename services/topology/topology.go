// Package topology serves the ring, and keeps its record in etcd for the lease holder.
//
// Reads come from gossip and never wait for etcd. The service never decides what the ring should
// be, and never writes without the caller's fence.
package topology

import (
	"context"
	"errors"
	"log/slog"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/fault"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/ring"
)

// Directory is the process's gossiped ring.
type Directory interface {
	Ring() (ring.Topology, bool)
	Changed() <-chan struct{}
	Offer(context.Context, ring.Topology) error
}

// Config configures a Service. Every field is required.
type Config struct {
	Directory Directory
	Etcd      etcd.Store
	Logger    *slog.Logger
}

// Service implements TopologyService and PeerTopologyService.
type Service struct {
	cfg     Config
	stopped chan struct{}
}

// New returns a service that is ready to register.
func New(cfg Config) (*Service, error) {
	if cfg.Directory == nil || cfg.Etcd == nil || cfg.Logger == nil {
		return nil, errors.New("topology: the config needs a directory, an etcd and a logger")
	}
	return &Service{cfg: cfg, stopped: make(chan struct{})}, nil
}

// Register adds the service's procedures to server.
func (s *Service) Register(server *connect.Server) {
	topologyv1connect.RegisterTopologyServiceHandler(server, s)
	topologyv1connect.RegisterPeerTopologyServiceHandler(server, s)
}

// Run waits for ctx to end, and then ends the watches.
func (s *Service) Run(ctx context.Context) error {
	<-ctx.Done()
	close(s.stopped)
	return nil
}

// Ready reports whether there is a ring to serve.
func (s *Service) Ready() error {
	_, err := s.ring()
	return err
}

func (s *Service) ring() (ring.Topology, error) {
	current, ok := s.cfg.Directory.Ring()
	if !ok {
		return current, fault.NotFormed()
	}
	return current, nil
}

// GetTopology implements TopologyService.
func (s *Service) GetTopology(context.Context, *topologyv1.GetTopologyRequest) (*topologyv1.GetTopologyResponse, error) {
	current, err := s.ring()
	if err != nil {
		return nil, err
	}
	return &topologyv1.GetTopologyResponse{Topology: current.Proto()}, nil
}

// WatchTopology implements TopologyService.
func (s *Service) WatchTopology(ctx context.Context, _ *topologyv1.WatchTopologyRequest, stream topologyv1connect.TopologyServiceWatchTopologyServerStream) error {
	var sent ring.Topology
	for {
		changed := s.cfg.Directory.Changed()
		if current, _ := s.cfg.Directory.Ring(); current.Compare(sent) > 0 {
			if err := stream.Send(&topologyv1.WatchTopologyResponse{Topology: current.Proto()}); err != nil {
				return err
			}
			sent = current
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.stopped:
			return connect.NewError(connect.CodeUnavailable, "the node is shutting down: watch another")
		}
	}
}

// RouteTopic implements TopologyService.
func (s *Service) RouteTopic(_ context.Context, req *topologyv1.RouteTopicRequest) (*topologyv1.RouteTopicResponse, error) {
	if req.GetTopic() == "" {
		return nil, connect.NewError(connect.CodeInvalidArgument, "topic is empty: give the name to route")
	}
	current, err := s.ring()
	if err != nil {
		return nil, err
	}
	vnode := current.Route(req.GetTopic())
	return &topologyv1.RouteTopicResponse{Vnode: vnode.Proto(), Server: current.Servers()[vnode.ID], Version: current.Version()}, nil
}
