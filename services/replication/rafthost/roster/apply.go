package roster

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
)

// Why a proposal is refused.
var (
	ErrStaleEpoch = errors.New("a newer lease holder has taken over")
	ErrOvertaken  = errors.New("the group's members changed meanwhile")
	ErrLastVoter  = errors.New("it is the group's only voter: add another replica first")
)

// Raise returns the roster with the given epoch, unless that is lower than its own.
func (r Roster) Raise(epoch ring.Epoch) (Roster, error) {
	switch order := epoch.Compare(r.Epoch()); {
	case order < 0:
		return r, fmt.Errorf("%w: epoch %d of %q is below epoch %d of %q",
			ErrStaleEpoch, epoch.Counter, epoch.Holder, r.Epoch().Counter, r.Epoch().Holder)
	case order > 0:
		r = r.clone()
		r.state.Epoch = epoch.Proto()
	}
	return r, nil
}

// Apply returns the roster after a committed proposal, and the change that raft must make to
// match it, if any. A refused proposal changes nothing, and its command must not run.
func (r Roster) Apply(p *replicationv1.RaftProposal) (next Roster, change *raftpb.ConfChangeV2, err error) {
	next = r
	if p.GetEpoch() != nil {
		if next, err = r.Raise(ring.EpochFromProto(p.GetEpoch())); err != nil {
			return r, nil, err
		}
	}
	switch action := p.GetAction().(type) {
	case *replicationv1.RaftProposal_AddLearner:
		next = next.clone()
		change, err = next.addLearner(action.AddLearner)
	case *replicationv1.RaftProposal_Swap:
		next = next.clone()
		change, err = next.swap(action.Swap)
	case *replicationv1.RaftProposal_LeaveJoint:
		next = next.clone()
		change, err = next.leaveJoint()
	case *replicationv1.RaftProposal_Dismiss:
		next = next.clone()
		next.state.Members = slices.DeleteFunc(next.state.Members, func(m *Member) bool {
			return m.Replica == action.Dismiss && m.Role == Departed
		})
	}
	if err != nil {
		return r, nil, err
	}
	return next, change, nil
}

// Chore returns the proposal that finishes a change under way, or nil.
//
// A departed replica is dismissed by an entry of its own. Once that commits, a majority of the
// remaining voters has stored the removal as committed, and will never ask for its vote again.
func (r Roster) Chore() *replicationv1.RaftProposal {
	if r.Joint() {
		return &replicationv1.RaftProposal{Action: &replicationv1.RaftProposal_LeaveJoint{LeaveJoint: true}}
	}
	if m := r.First(Departed); m != nil {
		return &replicationv1.RaftProposal{Action: &replicationv1.RaftProposal_Dismiss{Dismiss: m.Replica}}
	}
	return nil
}

func (r Roster) addLearner(node string) (*raftpb.ConfChangeV2, error) {
	if r.Joint() || r.On(node) != nil {
		return nil, ErrOvertaken
	}
	return with(&raftpb.ConfChangeV2{}, raftpb.ConfChangeAddLearnerNode, r.admit(node, Learner)), nil
}

func (r Roster) swap(swap *replicationv1.RosterSwap) (*raftpb.ConfChangeV2, error) {
	in, out := r.On(swap.GetPromote()), r.On(swap.GetRemove())
	change := &raftpb.ConfChangeV2{}
	switch {
	case r.Joint():
		return nil, ErrOvertaken
	case in.GetRole() == Learner && out.GetRole() == Voter:
		in.Role, out.Role = Incoming, Outgoing
		change.Transition = raftpb.ConfChangeTransitionJointExplicit.Enum()
		return with(with(change, raftpb.ConfChangeAddNode, in), raftpb.ConfChangeRemoveNode, out), nil
	case in.GetRole() == Learner && swap.GetRemove() == "":
		in.Role = Voter
		return with(change, raftpb.ConfChangeAddNode, in), nil
	case swap.GetPromote() == "" && (out.GetRole() == Voter || out.GetRole() == Learner):
		out.Role = Departed
		if r.First(Voter) == nil {
			return nil, ErrLastVoter
		}
		return with(change, raftpb.ConfChangeRemoveNode, out), nil
	}
	return nil, ErrOvertaken
}

func (r Roster) leaveJoint() (*raftpb.ConfChangeV2, error) {
	if !r.Joint() {
		return nil, ErrOvertaken
	}
	r.First(Incoming).Role = Voter
	r.First(Outgoing).Role = Departed
	return &raftpb.ConfChangeV2{}, nil
}

func with(change *raftpb.ConfChangeV2, kind raftpb.ConfChangeType, m *Member) *raftpb.ConfChangeV2 {
	change.Changes = append(change.Changes, &raftpb.ConfChangeSingle{Type: kind.Enum(), NodeId: new(m.Replica)})
	return change
}
