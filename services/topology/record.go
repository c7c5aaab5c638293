package topology

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/etcd"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
)

// Load implements PeerTopologyService.
func (s *Service) Load(ctx context.Context, req *topologyv1.LoadRequest) (*topologyv1.LoadResponse, error) {
	if err := s.checkEtcd(ctx, req.GetEtcdId()); err != nil {
		return nil, err
	}
	stored, err := s.cfg.Etcd.Load(ctx)
	if err != nil {
		return nil, etcdError(err)
	}
	return &topologyv1.LoadResponse{Topology: stored.Proto()}, nil
}

// Publish implements PeerTopologyService.
func (s *Service) Publish(ctx context.Context, req *topologyv1.PublishRequest) (*topologyv1.PublishResponse, error) {
	next, err := ring.FromProto(req.GetTopology())
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	known, formed := s.cfg.Directory.Ring()
	switch {
	case next.IsZero():
		return nil, connect.NewError(connect.CodeInvalidArgument, "topology is missing")
	case req.PreviousVersion != nil && next.Version() <= req.GetPreviousVersion():
		return nil, connect.Errorf(connect.CodeInvalidArgument, "version %d is not above previous_version", next.Version())
	case formed && known.ClusterID() != next.ClusterID():
		return nil, connect.Errorf(connect.CodeAborted, "this node belongs to cluster %s", known.ClusterID())
	case formed && known.Version() >= next.Version():
		// etcd would not notice, if it has been wiped or restored.
		return nil, connect.Errorf(connect.CodeAborted, "the ring is already at version %d", known.Version())
	}
	if err := s.checkEtcd(ctx, next.Etcd()); err != nil {
		return nil, err
	}
	fence := etcd.Fence{Key: req.GetElectionKey(), Revision: req.GetElectionRevision()}
	if err := s.cfg.Etcd.Publish(ctx, fence, req.PreviousVersion, next); err != nil {
		return nil, etcdError(err)
	}
	s.cfg.Logger.DebugContext(ctx, "published the ring", "version", next.Version())
	if err := s.cfg.Directory.Offer(ctx, next); err != nil {
		return nil, err
	}
	return &topologyv1.PublishResponse{}, nil
}

// checkEtcd refuses a caller whose lease is in another etcd, as happens around an adoption.
func (s *Service) checkEtcd(ctx context.Context, id string) error {
	own, err := s.cfg.Etcd.Describe(ctx)
	if err != nil {
		return etcdError(err)
	}
	if own.ID != id {
		return connect.Errorf(connect.CodeFailedPrecondition, "this topology service uses etcd %s, not %s", own.ID, id)
	}
	return nil
}

func etcdError(err error) error {
	if errors.Is(err, etcd.ErrRefused) {
		return connect.NewError(connect.CodeAborted, err.Error())
	}
	return connect.Errorf(connect.CodeUnavailable, "etcd: %v", err)
}
