package coordinator

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// survey is what primaries say of their open segments. It has no entry for one that did not answer.
type survey map[segmentKey]*replicationv1.Progress

func (s survey) of(topic *metadata.Topic, segment *logv1.Segment) *replicationv1.Progress {
	return s[keyOf(topic, segment)]
}

// bytes is the size of a segment, open or sealed.
func (s survey) bytes(topic *metadata.Topic, segment *logv1.Segment) uint64 {
	return max(segment.GetBytes(), s.of(topic, segment).GetBytes())
}

// live is a segment with what its primary has committed, if it is open and that answered.
func (s survey) live(topic *metadata.Topic, segment *logv1.Segment) *logv1.Segment {
	progress := s.of(topic, segment)
	if progress.GetBytes() == 0 {
		return segment
	}
	segment = proto.CloneOf(segment)
	segment.End, segment.Bytes, segment.LastTime = progress.GetCommit(), progress.GetBytes(), timestamppb.New(time.Unix(0, progress.GetLastTime()))
	return segment
}

// end is the cursor after all that had committed.
func (s survey) end(topic *metadata.Topic) cursor.Cursor {
	position := topic.Start()
	for _, r := range topic.Ranges {
		position = position.Advance(r.Range, max(r.GetEnd(), s.of(topic, r.Unsealed()).GetCommit()))
	}
	return position
}

// survey asks each primary once, about all its segments.
func (c *Coordinator) survey(ctx context.Context, topics ...*metadata.Topic) survey {
	requests := map[string]*replicationv1.SurveyRequest{}
	for _, topic := range topics {
		for _, r := range topic.Ranges {
			if segment := r.Unsealed(); segment != nil {
				req := requests[primary(segment)]
				requests[primary(segment)] = &replicationv1.SurveyRequest{Segments: append(req.GetSegments(), ref(topic, segment))}
			}
		}
	}
	if len(requests) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, primaryTimeout)
	defer cancel()
	var (
		mu     sync.Mutex
		asking sync.WaitGroup
		result = survey{}
	)
	for node, req := range requests {
		asking.Go(func() {
			res, _ := c.primaryOn(node).Survey(ctx, req) // silence is an answer too
			mu.Lock()
			defer mu.Unlock()
			for i, progress := range res.GetSegments() {
				result[segmentKey{req.GetSegments()[i].GetTopicId(), req.GetSegments()[i].GetNumber()}] = progress
			}
		})
	}
	asking.Wait()
	return result
}
