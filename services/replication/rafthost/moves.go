package rafthost

import (
	"context"
	"fmt"

	"connectrpc.com/connect/v2"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

// step is what a move needs next, as judged from the leader's present state. So a move can be
// repeated, or taken up by another leader, at any point. The zero step waits for a learner that
// is catching up, for as long as the caller does.
type step struct {
	done     bool
	propose  *replicationv1.RaftProposal
	obstacle string
	refusal  error
}

func blocked(format string, args ...any) step { return step{obstacle: fmt.Sprintf(format, args...)} }

type peerClient = replicationv1connect.PeerVnodeServiceClient

func (s steward) RaiseEpoch(ctx context.Context, req *replicationv1.RaiseEpochRequest) (*replicationv1.RaiseEpochResponse, error) {
	res := &replicationv1.RaiseEpochResponse{}
	return s.steer(ctx, req, res, peerClient.RaiseEpoch, func(r *replica) step {
		res.Status = r.status()
		return step{done: true}
	})
}

func (s steward) AddReplica(ctx context.Context, req *replicationv1.AddReplicaRequest) (*replicationv1.AddReplicaResponse, error) {
	if req.Node == "" {
		return nil, connect.NewError(connect.CodeInvalidArgument, "node must name the node that is to get a replica")
	}
	return s.steer(ctx, req, &replicationv1.AddReplicaResponse{}, peerClient.AddReplica, func(r *replica) step {
		return r.stepToAdd(req.Node, req.Promote)
	})
}

func (s steward) RemoveReplica(ctx context.Context, req *replicationv1.RemoveReplicaRequest) (*replicationv1.RemoveReplicaResponse, error) {
	if req.Node == "" || req.Node == req.Successor {
		return nil, connect.NewError(connect.CodeInvalidArgument, "node must name the node that is to lose its replica, and differ from successor")
	}
	return s.steer(ctx, req, &replicationv1.RemoveReplicaResponse{}, peerClient.RemoveReplica, func(r *replica) step {
		return r.stepToRemove(req.Node, req.Successor)
	})
}

func (s steward) TransferLeadership(ctx context.Context, req *replicationv1.TransferLeadershipRequest) (*replicationv1.TransferLeadershipResponse, error) {
	return s.steer(ctx, req, &replicationv1.TransferLeadershipResponse{}, peerClient.TransferLeadership, func(r *replica) step {
		return r.stepToTransfer(req.Node)
	})
}

func (r *replica) stepToAdd(node string, promote bool) step {
	switch m := r.roster.On(node); {
	case r.roster.Chore() != nil:
		return blocked("an earlier change of members is unfinished")
	case m == nil:
		return step{propose: &replicationv1.RaftProposal{Action: &replicationv1.RaftProposal_AddLearner{AddLearner: node}}}
	case m.Role == roster.Voter:
		return step{done: true}
	case !r.caughtUp(m, r.progress()):
		return r.awaitLearner(node)
	case promote:
		return r.stepToSwap(node, "")
	}
	return step{done: true}
}

func (r *replica) stepToRemove(node, successor string) step {
	leaver, heir := r.roster.On(node), r.roster.On(successor)
	switch {
	case r.roster.Chore() != nil:
		return blocked("a change of members is unfinished")
	case successor != "" && heir == nil:
		return step{refusal: refuse("node %s has no replica of vnode %d to succeed node %s with: add it first", successor, r.vnode, node)}
	case heir.GetRole() != roster.Learner && leaver == nil:
		return step{done: true}
	case heir.GetRole() != roster.Learner:
		return r.stepToSwap("", node)
	case !r.caughtUp(heir, r.progress()):
		return r.awaitLearner(successor)
	case leaver.GetRole() != roster.Voter:
		return r.stepToSwap(successor, "")
	}
	return r.stepToSwap(successor, node)
}

func (r *replica) stepToSwap(promote, remove string) step {
	body := &replicationv1.RaftProposal{
		Action: &replicationv1.RaftProposal_Swap{Swap: &replicationv1.RosterSwap{Promote: promote, Remove: remove}},
	}
	switch next, _, err := r.roster.Apply(body); {
	case err != nil:
		return step{refusal: refuse("node %s cannot leave vnode %d: %v", remove, r.vnode, err)}
	case !next.Quorum(r.host.up):
		return blocked("too few of the voters that would remain are reachable")
	case remove == r.host.cfg.Node && r.abdicate():
		return blocked("node %s has not managed to give up the lead", remove)
	case remove == r.host.cfg.Node && promote == "":
		return blocked("no other voter can take the lead from node %s", remove)
	}
	// A leaver that still leads has only the learner to follow it, once that votes.
	return step{propose: body}
}

func (r *replica) stepToTransfer(node string) step {
	switch m := r.roster.On(node); {
	case !roster.Stays(m):
		return step{refusal: refuse("node %s is not a voter of vnode %d", node, r.vnode)}
	case m.Replica == r.id:
		return step{done: true}
	case !r.host.fit(node) || !r.caughtUp(m, r.progress()):
		return blocked("node %s is unreachable, behind or unwilling to lead", node)
	default:
		r.transferTo(m.Replica)
		return blocked("node %s has not taken the lead", node)
	}
}

func (r *replica) awaitLearner(node string) step {
	if !r.host.fit(node) {
		return blocked("the learner on node %s is unreachable, stalled or shutting down", node)
	}
	return step{}
}
