package coordinator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func TestExpiryKeepsWhatRetentionAsksFor(t *testing.T) {
	var segments []*logv1.Segment
	for _, last := range []int64{10, 20, 30, 30, 40} {
		segments = append(segments, &logv1.Segment{State: logv1.SegmentState_SEGMENT_STATE_SEALED, Bytes: 100, LastTime: &timestamppb.Timestamp{Seconds: last}})
	}
	through := func(age time.Duration, bytes uint64) int64 {
		topic := topicOf(segments...)
		topic.Settings().RetentionAge, topic.Settings().RetentionBytes = durationpb.New(age), &bytes
		return expiry(topic, nil, time.Unix(50, 0)).GetSeconds()
	}
	require.Zero(t, through(0, 0))
	require.Zero(t, through(time.Minute, 401))
	require.EqualValues(t, 20, through(25*time.Second, 0))
	require.EqualValues(t, 10, through(0, 301))
	require.EqualValues(t, 20, through(0, 200), "segments of one time go together or not at all")
	require.EqualValues(t, 30, through(15*time.Second, 400))
}
