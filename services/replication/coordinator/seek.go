package coordinator

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// Seek makes a cursor for the start, the end or a time.
func (s *Service) Seek(ctx context.Context, req *logv1.SeekRequest) (*logv1.SeekResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetTopic(), 0)
	if err != nil {
		return nil, err
	}
	position := topic.Start()
	if req.GetEnd() {
		_, position, err = c.End(ctx, topic)
	} else if req.GetTime() != nil {
		position, err = c.At(ctx, topic, req.GetTime().AsTime())
	}
	return &logv1.SeekResponse{Cursor: position.String()}, err
}

// End is the cursor after every record that has been acknowledged, with the topic as of then.
func (c *Coordinator) End(ctx context.Context, topic *metadata.Topic) (*metadata.Topic, cursor.Cursor, error) {
	topic, survey, err := c.committed(ctx, topic)
	if err != nil {
		return nil, cursor.Cursor{}, err
	}
	return topic, survey.end(topic), nil
}

// RecentEnd is End as of the latest survey, which is about a second old. It asks nobody.
func (c *Coordinator) RecentEnd(topic *metadata.Topic) cursor.Cursor {
	return c.lastSurvey().end(topic)
}

// committed is the topic with a survey in which every unsealed segment's primary has answered.
// Segments whose primary does not are sealed first, since only that tells their end.
func (c *Coordinator) committed(ctx context.Context, topic *metadata.Topic) (*metadata.Topic, survey, error) {
	for {
		survey, settled := c.survey(ctx, topic), true
		for _, r := range topic.Ranges {
			if segment := r.Unsealed(); segment != nil && !survey.of(topic, segment).GetLed() {
				if err := c.onSegment(ctx, topic, segment, c.settle); err != nil {
					return nil, nil, err
				}
				settled = false
			}
		}
		if settled {
			return topic, survey, nil
		}
		var err error
		if topic, err = c.Machine.Topic(topic.Name(), topic.ID()); cmp.Or(err, ctx.Err()) != nil {
			return nil, nil, cmp.Or(err, ctx.Err())
		}
	}
}

// At is the cursor before the first record appended at or after a time.
func (c *Coordinator) At(ctx context.Context, topic *metadata.Topic, at time.Time) (cursor.Cursor, error) {
	topic, survey, err := c.committed(ctx, topic)
	if err != nil {
		return cursor.Cursor{}, err
	}
	position := topic.Start()
	for _, r := range topic.Ranges {
		offset := r.GetStart()
		for _, segment := range r.Segments {
			if segment = survey.live(topic, segment); segment.GetLastTime().AsTime().Before(at) || segment.GetEnd() == segment.GetBase() {
				offset = segment.GetEnd()
				continue
			}
			if offset, err = c.findTime(ctx, topic, segment, at); err != nil {
				return cursor.Cursor{}, err
			}
			break
		}
		// Passing a range's start passes its parents too, which only an earlier record of its own vouches for.
		if offset > r.GetStart() {
			position = position.Advance(r.Range, offset)
		}
	}
	return position, nil
}

func (c *Coordinator) findTime(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, at time.Time) (uint64, error) {
	if !at.After(time.Unix(0, 0)) { // and so perhaps too early to count in nanoseconds
		return segment.GetBase(), nil
	}
	var errs []error
	for _, node := range completeFirst(segment) {
		res, err := c.copiesOn(node).FindTime(ctx, &replicationv1.FindTimeRequest{Segment: ref(topic, segment), Time: at.UnixNano(), End: segment.GetEnd()})
		if err == nil {
			return res.GetOffset(), nil
		}
		errs = append(errs, err)
	}
	return 0, connect.Errorf(connect.CodeUnavailable, "no replica of segment %d can be searched: %v", segment.GetNumber(), errors.Join(errs...))
}
