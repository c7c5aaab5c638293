package groups

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// peeksAtOnce paces a description, which reads one batch of each range that has lag.
const peeksAtOnce = 8

// ListGroups lists a topic's groups with their lag.
func (s *Service) ListGroups(ctx context.Context, req *logv1.ListGroupsRequest) (*logv1.ListGroupsResponse, error) {
	c, topic, err := s.enter(ctx, req.GetTopic(), 0)
	res := &logv1.ListGroupsResponse{}
	if err != nil || len(topic.Groups) == 0 {
		return res, err
	}
	topic, end, err := c.End(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, g := range topic.Groups {
		res.Groups = append(res.Groups, summary(topic, g, end))
	}
	return res, nil
}

// DescribeGroup shows where a group is in each range, and the record that waits there.
func (s *Service) DescribeGroup(ctx context.Context, req *logv1.DescribeGroupRequest) (*logv1.DescribeGroupResponse, error) {
	_, topic, end, err := s.enterWithEnd(ctx, req.GetTopic())
	if err != nil {
		return nil, err
	}
	g, err := topic.Group(req.GetGroup())
	if err != nil {
		return nil, err
	}
	res := &logv1.DescribeGroupResponse{Group: summary(topic, g, end), Lag: durationpb.New(0)}
	if res.GetGroup().GetExpired() {
		return res, nil
	}
	pending, err := topic.Pending(g)
	if err != nil {
		return nil, err
	}
	var peeks errgroup.Group
	peeks.SetLimit(peeksAtOnce)
	for _, stretch := range pending {
		r, _ := topic.Range(stretch.GetRange().GetId())
		h := g.Holding(r.GetId())
		progress := &logv1.RangeProgress{
			Range: r.GetId(), Member: g.MemberOf(h.GetMember()).GetId(), Revoked: h.GetRevoked(),
			Committed: stretch.GetOffset(), LagRecords: rangeLag(r, topic.Cursor(g), end),
		}
		if res.Ranges = append(res.Ranges, progress); !hasNext(stretch, end) {
			continue
		}
		progress.Next = &logv1.Waiting{Range: r.GetId(), Offset: stretch.GetOffset()}
		if g.Obstacle.GetRange() == r.GetId() && g.Obstacle.GetOffset() == stretch.GetOffset() {
			progress.Next.Obstacle = g.Obstacle
		}
		peeks.Go(func() error { return s.peek(ctx, topic, stretch.GetSegments()[0], progress.Next) })
	}
	if err := peeks.Wait(); err != nil {
		s.Logger.Debug("could not read the next record of a group", "topic", topic.Name(), "group", g.Name, "error", err)
	}
	findStuck(res)
	return res, nil
}

// findStuck fills in what follows from the next record of each range.
func findStuck(res *logv1.DescribeGroupResponse) {
	var oldest, reported *logv1.Waiting
	for _, progress := range res.GetRanges() {
		next := progress.GetNext()
		if next.GetObstacle() != nil {
			reported = next
		}
		if at := next.GetAppendTime(); at != nil && (oldest == nil || at.AsTime().Before(oldest.GetAppendTime().AsTime())) {
			oldest, res.Lag = next, durationpb.New(max(0, time.Since(at.AsTime())))
		}
	}
	res.Stuck = cmp.Or(reported, oldest)
}
