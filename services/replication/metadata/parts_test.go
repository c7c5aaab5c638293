package metadata_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	pb "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

func storedState(t *testing.T, v *vnode) *pb.VnodeState {
	snapshot, err := v.Snapshot()
	require.NoError(t, err)
	state := &pb.VnodeState{}
	require.NoError(t, proto.Unmarshal(snapshot, state))
	return state
}

// withLargeTopic returns a vnode that is frozen for vnode 2, and its topic.
func withLargeTopic(t *testing.T) (*vnode, *pb.TopicState) {
	source := withTopic(t)
	source.must(&pb.Command{Topic: "t", Change: &pb.Command_SplitRange{SplitRange: 1}})
	state := storedState(t, source)
	large := state.GetTopics()[0]
	for i, r := range large.GetRanges() {
		r.Ledger = fmt.Append(nil, "ledger ", i)
		for range 2500 {
			large.LastSegment++
			r.Segments = append(r.Segments, &logv1.Segment{Number: large.GetLastSegment(), Boot: strings.Repeat("b", 600)})
		}
		large.Groups = append(large.Groups, &pb.GroupState{Name: fmt.Sprint("g", i)})
	}
	snapshot, err := proto.Marshal(state)
	require.NoError(t, err)
	require.NoError(t, source.Restore(snapshot))
	source.must(&pb.Command{Change: &pb.Command_FreezeArc{FreezeArc: &pb.VnodeSplit{Target: 2, Token: 1}}})
	return source, large
}

func TestALargeTopicPassesToAnotherVnodeInSmallPartsThatMayComeAgain(t *testing.T) {
	source, large := withLargeTopic(t)
	target, parts := newVnode(t, true), source.FrozenParts(2)
	for i, part := range parts {
		require.Less(t, proto.Size(part), 2<<20)
		for _, repeat := range []*pb.VnodeState{part, parts[0], parts[i/2]} {
			target.must(&pb.Command{Change: &pb.Command_Install{Install: repeat}})
		}
	}
	for _, v := range []*vnode{source, target} {
		require.True(t, proto.Equal(large, storedState(t, v).GetTopics()[0]))
	}
}

func TestATopicWhoseCopyingWasCutShortIsWholeOrAbsent(t *testing.T) {
	source, large := withLargeTopic(t)
	parts := source.FrozenParts(2)
	require.Greater(t, len(parts), 2)
	target := newVnode(t, true)
	for i, part := range parts {
		target.must(&pb.Command{Change: &pb.Command_Install{Install: part}})
		snapshot, err := target.Snapshot()
		require.NoError(t, err)
		restarted := newVnode(t, true)
		require.NoError(t, restarted.Restore(snapshot))
		restarted.must(&pb.Command{Change: &pb.Command_Activate{Activate: true}})
		if i < len(parts)-1 {
			require.Zero(t, len(restarted.Topics()), "after part %d", i)
		} else {
			require.True(t, proto.Equal(large, storedState(t, restarted).GetTopics()[0]))
		}
	}
}
