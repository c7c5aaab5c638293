package metadata_test

import (
	"fmt"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	pb "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// inGroup addresses a command to the group "g".
func inGroup(cmd *pb.GroupCommand) *pb.Command {
	if cmd.GetGroup() == "" {
		cmd.Group = "g"
	}
	return &pb.Command{Topic: "t", Change: &pb.Command_Group{Group: cmd}}
}

func joining(member string) *pb.Command {
	return inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Join{Join: &pb.GroupMember{Id: member}}})
}

func leaving(member string) *pb.Command {
	return inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Leave{Leave: &logv1.LeaveRequest{Member: member}}})
}

func granting(id, member uint64) *pb.Command {
	return inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Assign{Assign: &pb.Assign{Grant: map[uint64]uint64{id: member}}}})
}

func committing(member, id, offset uint64) *pb.Command {
	return inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Commit{Commit: &pb.GroupCommit{Member: member, Offsets: map[uint64]uint64{id: offset}}}})
}

func releasing(id, generation uint64) *pb.Command {
	return inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Release{Release: &logv1.ReleaseRequest{Assignments: map[uint64]uint64{id: generation}}}})
}

func resetting(group string) *pb.Command {
	return inGroup(&pb.GroupCommand{Group: group, Change: &pb.GroupCommand_ResetTo{ResetTo: []byte{}}})
}

func (v *vnode) group() *metadata.Group {
	g, err := v.topic().Group("g")
	require.NoError(v.t, err)
	return g
}

func (v *vnode) join(member string) (generation uint64) {
	v.must(joining(member))
	return v.group().Member(member).GetGeneration()
}

// pending gives the offset in each range that the group may read.
func (v *vnode) pending() map[uint64]uint64 {
	stretches, err := v.topic().Pending(v.group())
	require.NoError(v.t, err)
	offsets := map[uint64]uint64{}
	for _, s := range stretches {
		offsets[s.GetRange().GetId()] = s.GetOffset()
	}
	return offsets
}

// withHolder has ten records in range 1, and a member "a" that holds it.
func withHolder(t *testing.T) (_ *vnode, generation uint64) {
	v := withTopic(t)
	v.seal(v.open(1), 10, false)
	generation = v.join("a")
	v.must(granting(1, generation))
	return v, generation
}

func requireStale(t *testing.T, err error) {
	t.Helper()
	require.Equal(t, logv1.Reason_REASON_STALE_GENERATION, fault.Reason(err), "%v", err)
}

func TestOnlyTheHolderOfARangeCommitsInIt(t *testing.T) {
	v, a := withHolder(t)
	b := v.join("b")
	require.Equal(t, a, v.join("a"), "a repeated join")
	require.Error(t, v.try(granting(1, b)))
	requireStale(t, v.try(committing(b, 1, 5)))
	require.Equal(t, logv1.Reason_REASON_BAD_CURSOR, fault.Reason(v.try(committing(a, 1, 11))))
	v.must(committing(a, 1, 5))
	v.must(committing(a, 1, 3))

	first := v.group().Holding(1).GetGeneration()
	v.must(releasing(1, first))
	v.must(granting(1, b))
	v.must(releasing(1, first))
	v.must(committing(a, 1, 5))
	requireStale(t, v.try(committing(a, 1, 6)))
	v.must(committing(b, 1, 7))
	require.Equal(t, map[uint64]uint64{1: 7}, v.pending())
}

func TestNoGenerationComesBack(t *testing.T) {
	remove := inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Delete{Delete: true}})
	for name, commands := range map[string][]*pb.Command{
		"leave":  {leaving("a")},
		"reset":  {resetting("g")},
		"skip":   {inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Skip{Skip: &pb.Skip{Range: 1}}})},
		"delete": {leaving("a"), remove},
	} {
		t.Run(name, func(t *testing.T) {
			v, former := withHolder(t)
			require.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(v.try(remove)))
			for _, cmd := range commands {
				v.must(cmd)
			}
			v.must(granting(1, v.join("a")))
			requireStale(t, v.try(committing(former, 1, 5)))
		})
	}
}

func TestAChildWaitsUntilAllItsParentsAreCommitted(t *testing.T) {
	v, a := withHolder(t)
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_SplitRange{SplitRange: 1}})
	v.seal(v.open(2), 12, false)
	v.seal(v.open(3), 15, false)
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_MergeRanges{MergeRanges: 2}})

	v.must(committing(a, 1, 9))
	require.Error(t, v.try(granting(2, a)))
	v.must(committing(a, 1, 10))
	v.must(granting(2, a))
	v.must(granting(3, a))
	v.must(committing(a, 3, 15))
	require.Error(t, v.try(granting(4, a)))
	v.must(committing(a, 2, 12))
	require.Equal(t, map[uint64]uint64{4: 15}, v.pending())
}

func TestAGroupStepsOverRecordsThatWereLostAtTheEndOfARange(t *testing.T) {
	v, a := withHolder(t)
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_SplitRange{SplitRange: 1}})
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_AbandonTail{AbandonTail: &pb.AbandonTail{Segment: 1, End: 4}}})
	v.must(committing(a, 1, 4))
	require.Equal(t, map[uint64]uint64{2: 10, 3: 10}, v.pending())
}

func TestASkipPassesOneRecordHoweverOftenItIsRepeated(t *testing.T) {
	v, _ := withHolder(t)
	skip := func(offset uint64) error {
		return v.try(inGroup(&pb.GroupCommand{Change: &pb.GroupCommand_Skip{Skip: &pb.Skip{Range: 1, Offset: offset}}}))
	}
	require.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(skip(3)))
	require.NoError(t, skip(0))
	require.NoError(t, skip(0))
	require.Equal(t, map[uint64]uint64{1: 1}, v.pending())
}

func TestAGroupDoesNotJumpOverARangeThatHasExpiredWhole(t *testing.T) {
	v, a := withHolder(t)
	v.must(committing(a, 1, 9))
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_SplitRange{SplitRange: 1}})
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_Expire{Expire: timestamppb.New(time.Unix(1, 0))}})
	require.ErrorContains(t, v.try(granting(2, a)), "braid group reset t g --to start")
	require.Equal(t, logv1.Reason_REASON_CURSOR_EXPIRED, fault.Reason(v.try(joining("b"))))
}

func TestASnapshotKeepsGroupsAndTheirFences(t *testing.T) {
	v, _ := withHolder(t)
	v.must(resetting("g"))
	a := v.join("a")
	v.must(granting(1, a))
	v.must(committing(a, 1, 4))
	snapshot, err := v.Snapshot()
	require.NoError(t, err)

	restored := newVnode(t, true)
	require.NoError(t, restored.Restore(snapshot))
	require.Equal(t, v.group().Former, restored.group().Former)
	require.Equal(t, map[uint64]uint64{1: 4}, restored.pending())
	restored.must(committing(a, 1, 6))
	require.Greater(t, restored.join("b"), a)
}

func TestGroupsAndMembersAreRefusedPastTheirLimits(t *testing.T) {
	v := withTopic(t)
	for i := range metadata.MaxMembers {
		v.must(joining(fmt.Sprint("m", i)))
	}
	require.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(v.try(joining("late"))))
	for i := range metadata.MaxGroups - 1 {
		v.must(resetting(fmt.Sprint("g", i)))
	}
	require.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(v.try(resetting("late"))))
}
