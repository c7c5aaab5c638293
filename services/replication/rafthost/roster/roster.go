// Package roster is the state that a raft group replicates about itself: which replicas it has,
// which ids it has handed out, and the highest writer epoch that it has seen. It is pure: every
// replica that applies the same proposals gets the same roster.
package roster

import (
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

// The roles, in the order of a replica's life. Incoming and Outgoing occur only in a swap.
const (
	Learner  = replicationv1.VnodeRole_VNODE_ROLE_LEARNER
	Incoming = replicationv1.VnodeRole_VNODE_ROLE_INCOMING
	Voter    = replicationv1.VnodeRole_VNODE_ROLE_VOTER
	Outgoing = replicationv1.VnodeRole_VNODE_ROLE_OUTGOING
	Departed = replicationv1.VnodeRole_VNODE_ROLE_DEPARTED
)

// A forced recovery skips to the next multiple of this among replica ids, past any that the lost
// majority can have handed out.
const generation = 1 << 32

// Member is one replica. A node has at most one in a group.
type Member = replicationv1.RosterMember

// Roster is an immutable value. Two rosters are == when one is the other, unchanged.
type Roster struct{ state *replicationv1.Roster }

// FromProto wraps state, which must not change afterwards.
func FromProto(state *replicationv1.Roster) Roster { return Roster{state} }

// Found returns a group's first roster.
func Found(req *replicationv1.FormVnodeRequest) (Roster, error) {
	founders := slices.Compact(slices.Sorted(slices.Values(req.GetFounders())))
	if len(founders) == 0 || len(founders) != len(req.GetFounders()) || founders[0] == "" {
		return Roster{}, errors.New("the founders must be one or more distinct node ids")
	}
	origin := fmt.Sprintf("%q %d %d %t", founders, req.GetArcLo(), req.GetArcHi(), req.GetDormant())
	r := Roster{&replicationv1.Roster{Origin: keyspace.HashString(origin), NextReplica: 1}}
	for _, node := range founders {
		r.admit(node, Voter)
	}
	return r, nil
}

// Proto returns the state, which the caller must not change.
func (r Roster) Proto() *replicationv1.Roster { return r.state }

// Origin tells apart groups of one vnode id that were formed from different requests.
func (r Roster) Origin() uint64 { return r.state.GetOrigin() }

// Epoch is the highest writer epoch applied.
func (r Roster) Epoch() ring.Epoch { return ring.EpochFromProto(r.state.GetEpoch()) }

// Members lists the replicas, oldest first. The caller must not change them.
func (r Roster) Members() []*Member { return r.state.GetMembers() }

// Replica returns the member with that id, or nil.
func (r Roster) Replica(id uint64) *Member {
	return r.find(func(m *Member) bool { return m.Replica == id })
}

// On returns the member on that node, or nil.
func (r Roster) On(node string) *Member {
	return r.find(func(m *Member) bool { return m.Node == node })
}

// First returns the oldest member in that role, or nil.
func (r Roster) First(role replicationv1.VnodeRole) *Member {
	return r.find(func(m *Member) bool { return m.Role == role })
}

// Joint reports whether a swap is under way.
func (r Roster) Joint() bool { return r.First(Outgoing) != nil }

// Removed reports whether the replica is out for good. Ids are never reused, so what one roster
// says here holds for all later ones.
func (r Roster) Removed(id uint64) bool {
	return r.state.GetDissolved() || id < r.state.GetNextReplica() && r.Replica(id) == nil
}

// Votes reports whether m, which may be nil, has a vote.
func Votes(m *Member) bool { return Stays(m) || m.GetRole() == Outgoing }

// Stays reports whether m, which may be nil, has a vote that outlasts any swap under way.
func Stays(m *Member) bool { return m.GetRole() == Voter || m.GetRole() == Incoming }

// Quorum reports whether the nodes that count can elect a leader and commit.
func (r Roster) Quorum(counts func(node string) bool) bool {
	// Outside a swap both halves are the same voters.
	for _, half := range [...]replicationv1.VnodeRole{Incoming, Outgoing} {
		lead := 0
		for _, m := range r.Members() {
			switch {
			case m.Role != Voter && m.Role != half:
			case counts(m.Node):
				lead++
			default:
				lead--
			}
		}
		if lead <= 0 {
			return false
		}
	}
	return true
}

// ConfState is the roster as raft sees it.
func (r Roster) ConfState() *raftpb.ConfState {
	state := &raftpb.ConfState{AutoLeave: new(false)}
	for _, m := range r.Members() {
		if m.Role == Learner {
			state.Learners = append(state.Learners, m.Replica)
		}
		if Stays(m) {
			state.Voters = append(state.Voters, m.Replica)
		}
		if r.Joint() && (m.Role == Voter || m.Role == Outgoing) {
			state.VotersOutgoing = append(state.VotersOutgoing, m.Replica)
		}
	}
	return state
}

// Recover returns a roster whose only member is a new replica on node, and in which every earlier
// replica counts as removed.
func (r Roster) Recover(node string) Roster {
	next := r.clone()
	next.state.Members = nil
	next.state.NextReplica = (r.state.GetNextReplica()/generation + 1) * generation
	next.admit(node, Voter)
	return next
}

func (r Roster) find(match func(*Member) bool) *Member {
	if i := slices.IndexFunc(r.Members(), match); i >= 0 {
		return r.Members()[i]
	}
	return nil
}

func (r Roster) clone() Roster { return Roster{proto.CloneOf(r.state)} }

// admit changes r, which must not have been shared yet.
func (r Roster) admit(node string, role replicationv1.VnodeRole) *Member {
	m := &Member{Replica: r.state.NextReplica, Node: node, Role: role}
	r.state.Members = append(r.state.Members, m)
	r.state.NextReplica++
	return m
}
