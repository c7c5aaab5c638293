package groups

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	// excerptLength bounds each text of a user that a description repeats.
	excerptLength = 256
	// A description reads one batch of each range that has lag.
	peeksAtOnce = 8
	peekTimeout = 2 * time.Second
)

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
	c, topic, err := s.enter(ctx, req.GetTopic(), 0)
	if err != nil {
		return nil, err
	}
	topic, end, err := c.End(ctx, topic)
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

// peek fills in the record at next's offset, from the first replica that has it.
func (s *Service) peek(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, next *logv1.Waiting) (err error) {
	req := &logv1.ReadRequest{Topic: topic.Name(), TopicId: topic.ID(), Segment: segment.GetNumber(), Offset: next.GetOffset(), End: segment.GetEnd(), MaxBytes: 1}
	if !metadata.Sealed(segment) {
		req.End = 0
	}
	for _, node := range metadata.Nodes(segment) {
		var batch record.Batch
		if batch, err = s.readBatch(ctx, node, req); err == nil {
			return excerpt(batch, next)
		}
	}
	return err
}

func (s *Service) readBatch(ctx context.Context, node string, req *logv1.ReadRequest) (record.Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, peekTimeout)
	defer cancel()
	stream, err := logv1connect.NewBatchServiceClient(s.Monitor.Client(rpc.Read, node)).Read(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	res, err := stream.Receive()
	if err != nil {
		return nil, err
	}
	batch, _, err := record.Split(res.GetBatches())
	if err != nil {
		return nil, err
	}
	return batch, batch.Check()
}

func excerpt(batch record.Batch, next *logv1.Waiting) error {
	records, err := batch.Records()
	if err != nil {
		return err
	}
	var r record.Record
	for offset := batch.Offset(); records.Next(&r); offset++ {
		if offset == next.GetOffset() {
			next.Key, next.Value = bytes.Clone(r.Key[:min(len(r.Key), excerptLength)]), bytes.Clone(r.Value[:min(len(r.Value), excerptLength)])
			next.ValueBytes, next.AppendTime = uint32(len(r.Value)), timestamppb.New(time.Unix(0, batch.Time()))
			break
		}
	}
	return records.Err()
}
