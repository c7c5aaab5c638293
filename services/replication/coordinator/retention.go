package coordinator

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// Retention removes whole segments, so a topic that has one rolls at this fraction of it.
const (
	retentionFraction = 4
	leastSegmentBytes = 64 << 10
)

func (c *Config) segmentBytes(topic *metadata.Topic) uint64 {
	if kept := topic.Settings().GetRetentionBytes(); kept > 0 {
		return min(c.SegmentBytes, max(leastSegmentBytes, kept/retentionFraction/uint64(topic.Info.GetRanges())))
	}
	return c.SegmentBytes
}

func (c *Config) segmentAge(topic *metadata.Topic) time.Duration {
	if kept := topic.Settings().GetRetentionAge().AsDuration(); kept > 0 {
		return min(c.SegmentAge, kept/retentionFraction)
	}
	return c.SegmentAge
}

type expiryKey uint64

// expire removes what a topic's retention no longer asks for.
func (c *Coordinator) expire(topic *metadata.Topic, s survey) {
	through := expiry(topic, s, time.Now())
	if through == nil {
		return
	}
	c.background(expiryKey(topic.ID()), "expire segments", func(ctx context.Context) error {
		_, err := c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_Expire{Expire: through}})
		return err
	})
}

// expiry is the last time of the newest segment that may go, or nil. What stays is never less than
// either retention asks for, unless the other one has removed it.
func expiry(topic *metadata.Topic, s survey, now time.Time) (through *timestamppb.Timestamp) {
	keptAge, keptBytes := topic.Settings().GetRetentionAge().AsDuration(), topic.Settings().GetRetentionBytes()
	if keptAge == 0 && keptBytes == 0 {
		return nil
	}
	var (
		sealed []*logv1.Segment
		left   uint64
	)
	for segment := range topic.Segments() {
		if left += s.bytes(topic, segment); metadata.Sealed(segment) {
			sealed = append(sealed, segment)
		}
	}
	last := func(segment *logv1.Segment) time.Time { return segment.GetLastTime().AsTime() }
	slices.SortFunc(sealed, func(a, b *logv1.Segment) int { return last(a).Compare(last(b)) })
	for i, segment := range sealed {
		left -= segment.GetBytes()
		old, surplus := keptAge > 0 && now.Sub(last(segment)) > keptAge, keptBytes > 0 && left >= keptBytes
		if !old && !surplus {
			break
		}
		if i+1 == len(sealed) || last(sealed[i+1]).After(last(segment)) { // segments of one time go together
			through = segment.GetLastTime()
		}
	}
	return through
}
