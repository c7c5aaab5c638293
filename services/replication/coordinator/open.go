package coordinator

import (
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// Route gives a writer the open segment for a key hash, sealing and opening as needed.
func (s *Service) Route(ctx context.Context, req *logv1.RouteRequest) (*logv1.RouteResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetTopic(), req.GetTopicId())
	var res *logv1.RouteResponse
	for err == nil && res == nil {
		id := topic.RangeAt(req.GetHash()).GetId()
		err = c.onRanges(ctx, topic, []uint64{id}, func(ctx context.Context, latest *metadata.Topic) (err error) {
			if topic = latest; topic.RangeAt(req.GetHash()).GetId() == id { // else it split or merged meanwhile
				res, err = c.route(ctx, topic, id)
			}
			return err
		})
	}
	return res, err
}

func (c *Coordinator) route(ctx context.Context, topic *metadata.Topic, id uint64) (*logv1.RouteResponse, error) {
	topic, err := c.settle(ctx, topic, id)
	if err != nil {
		return nil, err
	}
	r, _ := topic.Range(id)
	if r.Unsealed() == nil {
		if r, err = c.open(ctx, topic, id); err != nil {
			return nil, err
		}
	}
	res := &logv1.RouteResponse{TopicId: topic.ID(), Range: r.Range, Segment: r.Unsealed().GetNumber()}
	cluster := c.service.cluster()
	for _, id := range metadata.Nodes(r.Unsealed()) {
		res.Nodes = append(res.Nodes, cluster.node(id).public())
	}
	return res, nil
}

// settle leaves a range with a segment that takes batches, or with none unsealed.
func (c *Coordinator) settle(ctx context.Context, topic *metadata.Topic, id uint64) (*metadata.Topic, error) {
	if r, _ := topic.Range(id); r.Unsealed() != nil && c.lead(ctx, topic, r) == nil {
		return topic, nil
	}
	return c.seal(ctx, topic, id)
}

// open places a new segment, commits it, and has its primary lead it.
func (c *Coordinator) open(ctx context.Context, topic *metadata.Topic, id uint64) (metadata.Range, error) {
	site, err := c.placer(ctx).place(topic, id)
	if err != nil {
		return metadata.Range{}, err
	}
	topic, err = c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_OpenSegment{
		OpenSegment: &replicationv1.OpenSegment{Range: id, Nodes: site.nodes, Boot: site.boot, Time: timestamppb.Now()},
	}})
	if err != nil {
		return metadata.Range{}, err
	}
	r, _ := topic.Range(id)
	if err := c.lead(ctx, topic, r); err != nil {
		c.shun(site.nodes[0])
		return r, fault.New(logv1.Reason_REASON_SEGMENT_CLOSED, "the new segment's primary failed: %v", err)
	}
	return r, nil
}

// lead has the primary of a range's unsealed segment lead it, or confirm that it still does.
func (c *Coordinator) lead(ctx context.Context, topic *metadata.Topic, r metadata.Range) error {
	segment := r.Unsealed()
	if segment.GetState() != logv1.SegmentState_SEGMENT_STATE_OPEN || !c.service.Monitor.Healthy(ctx, primary(segment)) {
		return fault.New(logv1.Reason_REASON_SEGMENT_CLOSED, "segment %d is being sealed, or its primary is unfit", segment.GetNumber())
	}
	ctx, cancel := context.WithTimeout(ctx, primaryTimeout)
	defer cancel()
	_, err := c.primaryOn(primary(segment)).Lead(ctx, &replicationv1.LeadRequest{
		Assignment: assignment(topic, segment, segment.GetReplicas()[0]), Boot: segment.GetBoot(), Nodes: metadata.Nodes(segment),
		Lo: r.GetLo(), Hi: r.GetHi(), Ledger: r.Ledger, LastTime: r.LastTime, MaxBytes: c.service.segmentBytes(topic),
	})
	return err
}
