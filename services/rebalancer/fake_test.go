package rebalancer_test

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
)

// group stands in for a vnode: one copy of its state, available while most voters are up.
type group struct {
	voters, learners []string
	leader           string
	epoch            ring.Epoch
	dormant          bool
	splits           map[uint32]bool // by target: whether it was released
}

func (g *group) members() []string { return slices.Concat(g.voters, g.learners) }

func (g *group) drop(id string) {
	is := func(other string) bool { return other == id }
	g.voters, g.learners = slices.DeleteFunc(g.voters, is), slices.DeleteFunc(g.learners, is)
}

// storage serves the procedures of membership and replication that the rebalancer calls.
type storage struct {
	membershipv1connect.UnimplementedPeerRingServiceHandler
	replicationv1connect.UnimplementedVnodeServiceHandler
	replicationv1connect.UnimplementedPeerVnodeServiceHandler
	replicationv1connect.UnimplementedPeerCoordinatorServiceHandler
	replicationv1connect.UnimplementedNodeServiceHandler
	n *node
}

func (s storage) register(server *connect.Server) {
	membershipv1connect.RegisterPeerRingServiceHandler(server, s)
	replicationv1connect.RegisterVnodeServiceHandler(server, s)
	replicationv1connect.RegisterPeerVnodeServiceHandler(server, s)
	replicationv1connect.RegisterPeerCoordinatorServiceHandler(server, s)
	replicationv1connect.RegisterNodeServiceHandler(server, s)
}

func (s storage) Offer(ctx context.Context, req *membershipv1.OfferRequest) (*membershipv1.OfferResponse, error) {
	offered, err := ring.FromProto(req.GetRing())
	if err == nil {
		err = s.n.Offer(ctx, offered)
	}
	if own, _ := s.n.Ring(); own.Compare(offered) > 0 {
		return &membershipv1.OfferResponse{Ring: own.Proto()}, err
	}
	return &membershipv1.OfferResponse{}, err
}

// elect keeps the leader while it can, and returns it.
func (s storage) elect(g *group) string {
	up := slices.DeleteFunc(slices.Clone(g.voters), func(id string) bool { return !s.n.nodes[id].up })
	if 2*len(up) <= len(g.voters) {
		g.leader = ""
	} else if !slices.Contains(up, g.leader) {
		g.leader = slices.Min(up)
	}
	return g.leader
}

func (s storage) view(vnode uint32, g *group, from string) *replicationv1.VnodeStatus {
	view := &replicationv1.VnodeStatus{Vnode: vnode, Node: from, Leader: s.elect(g), Epoch: g.epoch.Proto(), Serving: !g.dormant}
	for _, id := range g.members() {
		role := replicationv1.VnodeRole_VNODE_ROLE_LEARNER
		if slices.Contains(g.voters, id) {
			role = replicationv1.VnodeRole_VNODE_ROLE_VOTER
		}
		view.Members = append(view.Members, &replicationv1.VnodeMember{Node: id, Role: role})
	}
	return view
}

// propose applies a command as the group's log would. A nil epoch is not checked.
func (s storage) propose(vnode uint32, epoch *topologyv1.Epoch, apply func(*group)) error {
	s.n.mu.Lock()
	defer s.n.mu.Unlock()
	switch g := s.n.groups[vnode]; {
	case g == nil || !slices.Contains(g.members(), s.n.id):
		return connect.NewError(connect.CodeNotFound, "no replica here")
	case s.elect(g) == "":
		return connect.NewError(connect.CodeUnavailable, "no leader")
	case epoch != nil && ring.EpochFromProto(epoch).Compare(g.epoch) < 0:
		return connect.NewError(connect.CodeAborted, "stale epoch")
	default:
		if epoch != nil {
			g.epoch = ring.EpochFromProto(epoch)
		}
		apply(g)
		return nil
	}
}

func (s storage) ListVnodes(context.Context, *replicationv1.ListVnodesRequest) (*replicationv1.ListVnodesResponse, error) {
	s.n.mu.Lock()
	defer s.n.mu.Unlock()
	res := &replicationv1.ListVnodesResponse{}
	for vnode, g := range s.n.groups {
		if slices.Contains(g.members(), s.n.id) {
			res.Vnodes = append(res.Vnodes, s.view(vnode, g, s.n.id))
		}
	}
	return res, nil
}

func (s storage) FormVnode(_ context.Context, req *replicationv1.FormVnodeRequest) (*replicationv1.FormVnodeResponse, error) {
	s.n.mu.Lock()
	defer s.n.mu.Unlock()
	if s.n.groups[req.GetVnode()] == nil {
		s.n.groups[req.GetVnode()] = &group{voters: req.GetFounders(), dormant: req.GetDormant(), splits: map[uint32]bool{}}
	}
	return &replicationv1.FormVnodeResponse{}, nil
}

func (s storage) RaiseEpoch(_ context.Context, req *replicationv1.RaiseEpochRequest) (*replicationv1.RaiseEpochResponse, error) {
	res := &replicationv1.RaiseEpochResponse{}
	return res, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) { res.Status = s.view(req.GetVnode(), g, g.leader) })
}

func (s storage) AddReplica(_ context.Context, req *replicationv1.AddReplicaRequest) (*replicationv1.AddReplicaResponse, error) {
	return &replicationv1.AddReplicaResponse{}, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) {
		if g.drop(req.GetNode()); req.GetPromote() {
			g.voters = append(g.voters, req.GetNode())
		} else {
			g.learners = append(g.learners, req.GetNode())
		}
	})
}

func (s storage) RemoveReplica(_ context.Context, req *replicationv1.RemoveReplicaRequest) (*replicationv1.RemoveReplicaResponse, error) {
	return &replicationv1.RemoveReplicaResponse{}, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) {
		if g.drop(req.GetNode()); slices.Contains(g.learners, req.GetSuccessor()) {
			g.drop(req.GetSuccessor())
			g.voters = append(g.voters, req.GetSuccessor())
		}
	})
}

func (s storage) TransferLeadership(_ context.Context, req *replicationv1.TransferLeadershipRequest) (*replicationv1.TransferLeadershipResponse, error) {
	return &replicationv1.TransferLeadershipResponse{}, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) { g.leader = req.GetNode() })
}

func (s storage) DeleteVnode(_ context.Context, req *replicationv1.DeleteVnodeRequest) (*replicationv1.DeleteVnodeResponse, error) {
	return &replicationv1.DeleteVnodeResponse{}, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) {
		if g.dormant {
			g.voters = nil
		}
	})
}

func (s storage) ForceRecover(_ context.Context, req *replicationv1.ForceRecoverRequest) (*replicationv1.ForceRecoverResponse, error) {
	s.n.mu.Lock()
	defer s.n.mu.Unlock()
	s.n.groups[req.GetVnode()].voters = []string{s.n.id}
	return &replicationv1.ForceRecoverResponse{}, nil
}

// decide settles a split once.
func (g *group) decide(target uint32, release bool) bool {
	if _, decided := g.splits[target]; !decided {
		g.splits[target] = release
	}
	return g.splits[target]
}

func (s storage) SplitVnode(_ context.Context, req *replicationv1.SplitVnodeRequest) (*replicationv1.SplitVnodeResponse, error) {
	res := &replicationv1.SplitVnodeResponse{}
	return res, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) {
		res.Released = g.decide(req.GetTarget(), true)
		s.n.groups[req.GetTarget()].dormant = !res.GetReleased()
	})
}

func (s storage) AbortSplit(_ context.Context, req *replicationv1.AbortSplitRequest) (*replicationv1.AbortSplitResponse, error) {
	res := &replicationv1.AbortSplitResponse{}
	return res, s.propose(req.GetVnode(), req.GetEpoch(), func(g *group) { res.Released = g.decide(req.GetTarget(), false) })
}

func (s storage) ReportVnode(_ context.Context, req *replicationv1.ReportVnodeRequest) (*replicationv1.ReportVnodeResponse, error) {
	res := &replicationv1.ReportVnodeResponse{}
	return res, s.propose(req.GetVnode(), nil, func(*group) { res.Nodes = maps.Clone(s.n.segments) })
}

func (s storage) RecoverSegments(_ context.Context, req *replicationv1.RecoverSegmentsRequest) (*replicationv1.RecoverSegmentsResponse, error) {
	return &replicationv1.RecoverSegmentsResponse{}, s.propose(req.GetVnode(), nil, func(*group) {})
}

func (s storage) DescribeNode(context.Context, *replicationv1.DescribeNodeRequest) (*replicationv1.DescribeNodeResponse, error) {
	return &replicationv1.DescribeNodeResponse{}, nil
}
