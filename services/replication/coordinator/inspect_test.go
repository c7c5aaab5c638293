package coordinator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

func TestWhatAnOpenSegmentNeeds(t *testing.T) {
	now := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		nodes, down string
		age         time.Duration
		progress    *replicationv1.Progress
		want        finding
	}{
		"all is well":                          {"abc", "", time.Second, &replicationv1.Progress{Led: true}, sound},
		"its primary gave no answer":           {"abc", "", 0, nil, suspect},
		"its primary has died since answering": {"abc", "a", 0, &replicationv1.Progress{Led: true}, suspect},
		"its batches get no quorum":            {"abc", "", 0, &replicationv1.Progress{Led: true, Stalled: durationpb.New(2 * stalledAfter)}, stalled},
		"it is full":                           {"abc", "", 0, &replicationv1.Progress{Led: true, Bytes: 100}, spent},
		"it is idle":                           {"abc", "", 2 * time.Minute, &replicationv1.Progress{Led: true}, spent},
		"it is busy":                           {"abc", "", 2 * time.Minute, &replicationv1.Progress{Led: true, LastTime: now.UnixNano()}, sound},
		"it is old":                            {"abc", "", 2 * time.Hour, &replicationv1.Progress{Led: true, LastTime: now.UnixNano()}, spent},
		"a follower is down, with a spare":     {"abcd", "c", 0, &replicationv1.Progress{Led: true}, spent},
		"a follower is down, with no spare":    {"abc", "c", 0, &replicationv1.Progress{Led: true}, sound},
	} {
		s, segment := newScene(c.nodes), segmentOn(logv1.SegmentState_SEGMENT_STATE_OPEN, "abc")
		s.kill(c.down)
		segment.OpenTime = timestamppb.New(now.Add(-c.age))
		topic, cfg := topicOf(segment), &Config{SegmentBytes: 100, SegmentAge: time.Hour, SegmentIdle: time.Minute}
		in := inspection{s.placer(), cfg, survey{keyOf(topic, segment): c.progress}, now, map[*topologyv1.Policy]bool{}}
		require.Equal(t, c.want, in.examine(topic, segment), name)
	}
}
