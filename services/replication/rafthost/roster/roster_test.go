package roster_test

import (
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/confchange"
	"go.etcd.io/raft/v3/quorum"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

func found(t require.TestingT, founders ...string) roster.Roster {
	r, err := roster.Found(&replicationv1.FormVnodeRequest{Founders: founders})
	require.NoError(t, err)
	return r
}

func TestFoundersAgreeInAnyOrder(t *testing.T) {
	require.True(t, proto.Equal(found(t, "a", "b").Proto(), found(t, "b", "a").Proto()))
	require.NotEqual(t, found(t, "a", "b").Origin(), found(t, "a", "c").Origin())
}

func TestRecoveryRemovesReplicasThatTheSurvivorNeverHeardOf(t *testing.T) {
	r := found(t, "a", "b", "c").Recover("a")
	require.Len(t, r.Members(), 1)
	require.False(t, r.Removed(r.On("a").Replica))
	require.True(t, r.Removed(1))
	require.True(t, r.Removed(1000))
}

func drawProposal(t *rapid.T) *replicationv1.RaftProposal {
	p := &replicationv1.RaftProposal{Epoch: ring.Epoch{Counter: rapid.Uint64Range(0, 1).Draw(t, "epoch")}.Proto()}
	node := rapid.SampledFrom([]string{"a", "b", "c", "d", ""})
	switch rapid.IntRange(0, 3).Draw(t, "action") {
	case 0:
		p.Action = &replicationv1.RaftProposal_AddLearner{AddLearner: node.Filter(func(s string) bool { return s != "" }).Draw(t, "learner")}
	case 1:
		p.Action = &replicationv1.RaftProposal_Swap{Swap: &replicationv1.RosterSwap{Promote: node.Draw(t, "in"), Remove: node.Draw(t, "out")}}
	case 2:
		p.Action = &replicationv1.RaftProposal_LeaveJoint{LeaveJoint: true}
	default:
		p.Action = &replicationv1.RaftProposal_Dismiss{Dismiss: rapid.Uint64Range(1, 6).Draw(t, "replica")}
	}
	return p
}

func applyAsRaftDoes(t *rapid.T, raft *tracker.ProgressTracker, change *raftpb.ConfChangeV2) {
	changer := confchange.Changer{Tracker: *raft, LastIndex: 1}
	var err error
	if autoLeave, joint := change.EnterJoint(); joint {
		raft.Config, raft.Progress, err = changer.EnterJoint(autoLeave, change.Changes...)
	} else if change.LeaveJoint() {
		raft.Config, raft.Progress, err = changer.LeaveJoint()
	} else {
		raft.Config, raft.Progress, err = changer.Simple(change.Changes...)
	}
	require.NoError(t, err)
}

func TestAnyProposalsKeepTheRosterInStepWithRaft(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		r, raft := found(t, "a", "b"), tracker.MakeProgressTracker(1, math.MaxUint64)
		var err error
		raft.Config, raft.Progress, err = confchange.Restore(confchange.Changer{Tracker: raft, LastIndex: 1}, r.ConfState())
		require.NoError(t, err)
		for range 60 {
			p, former, before := drawProposal(t), r, proto.CloneOf(r.Proto())
			var change *raftpb.ConfChangeV2
			r, change, err = r.Apply(p)
			require.True(t, proto.Equal(before, former.Proto()), "a roster never changes")
			if p.Epoch.Counter < former.Epoch().Counter {
				require.ErrorIs(t, err, roster.ErrStaleEpoch)
			}
			if err != nil {
				require.True(t, r == former && change == nil, "a refusal changes nothing")
			} else if change != nil {
				applyAsRaftDoes(t, &raft, change)
			}
			require.NoError(t, raft.ConfState().Equivalent(r.ConfState()))
			for id := range r.Proto().NextReplica {
				require.True(t, r.Removed(id) || !former.Removed(id), "id %d came back", id)
			}

			up, votes := rapid.SliceOf(rapid.SampledFrom([]string{"a", "b", "c", "d"})).Draw(t, "up"), map[uint64]bool{}
			for _, m := range r.Members() {
				votes[m.Replica] = slices.Contains(up, m.Node)
			}
			require.Equal(t, raft.Voters.VoteResult(votes) == quorum.VoteWon,
				r.Quorum(func(node string) bool { return slices.Contains(up, node) }))
		}
	})
}
