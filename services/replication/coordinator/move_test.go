package coordinator

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/replication/metadata"
)

func TestAMoveAddsAndFillsACopyBeforeItRemovesOne(t *testing.T) {
	s := newScene("abcd")
	next := func(replicas string) (*replicationv1.ChangeReplicas, bool) {
		segment := segmentOn(logv1.SegmentState_SEGMENT_STATE_SEALED, replicas)
		return s.nextMove(topicOf(segment), segment, placement.Policy{Replicas: 3})
	}
	change, underWay := next("ABC")
	require.True(t, change == nil && !underWay, "a segment that is in its place")

	s.drain("a")
	change, _ = next("ABC")
	require.Equal(t, []string{"d"}, change.GetAssign())
	require.Empty(t, change.GetRemove())

	change, underWay = next("ABCd")
	require.True(t, change == nil && underWay, "a segment whose new copy is being filled")

	change, _ = next("ABCD")
	require.Equal(t, []string{"a"}, change.GetRemove())

	s.nodes["d"] = node{ID: "d"}
	change, _ = next("ABCD")
	require.Nil(t, change, "a segment whose new copy is on a dead node")
}

func TestMovesThatCannotBeFilledDoNotHoldUpTheRest(t *testing.T) {
	s := newScene("abcd")
	s.drain("a")
	waiting := slices.Repeat([]*logv1.Segment{segmentOn(logv1.SegmentState_SEGMENT_STATE_SEALED, "Abcd")}, movesAtOnce)
	due := segmentOn(logv1.SegmentState_SEGMENT_STATE_SEALED, "ABC")
	topics := []*metadata.Topic{topicOf(append(waiting, due)...)}
	isDue := func(m move) bool { return m.segment == due }

	require.False(t, slices.ContainsFunc(s.moves(topics, func(segmentKey) bool { return false }), isDue))
	require.True(t, slices.ContainsFunc(s.moves(topics, func(segmentKey) bool { return true }), isDue))
}
