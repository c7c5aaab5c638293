package coordinator

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/quorum"
	"github.com/braid/braid/services/replication/metadata"
)

// RecoverSegments carries on without nodes that are gone for good, at the price of what only
// they held. Only an operator calls it.
func (s *Service) RecoverSegments(ctx context.Context, req *replicationv1.RecoverSegmentsRequest) (*replicationv1.RecoverSegmentsResponse, error) {
	c, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range req.GetLostNodes() {
		if _, err := s.Monitor.Status(ctx, node); err == nil {
			return nil, connect.Errorf(connect.CodeFailedPrecondition, "node %s is up, so nothing on it is lost", node)
		}
	}
	res := &replicationv1.RecoverSegmentsResponse{}
	for _, topic := range c.Machine.Topics() {
		for segment := range topic.Segments() {
			loss, err := c.recoverSegment(ctx, topic, segment, req)
			if err != nil {
				return nil, err
			}
			if loss != nil {
				res.Losses = append(res.Losses, loss)
			}
		}
	}
	return res, nil
}

// recoverSegment returns nil for a segment that ordinary sealing and healing can keep whole.
func (c *Coordinator) recoverSegment(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, req *replicationv1.RecoverSegmentsRequest) (*replicationv1.Loss, error) {
	survivors := without(metadata.Nodes(segment), req.GetLostNodes())
	confirmed := func(node string) bool { return metadata.Replica(segment, node).GetComplete() }
	if len(survivors) >= quorum.Size(len(segment.GetReplicas())) && !metadata.Sealed(segment) || slices.ContainsFunc(survivors, confirmed) {
		return nil, nil
	}
	end, copies := segment.GetBase(), c.stat(ctx, topic, segment)
	for _, node := range survivors {
		if _, err := c.service.Monitor.Status(ctx, node); err != nil {
			return nil, connect.Errorf(connect.CodeFailedPrecondition,
				"node %s may hold segment %d of topic %q and is down; start it, or name it as lost too", node, segment.GetNumber(), topic.Name())
		}
		if !copies[node].GetDamaged() {
			end = max(end, copies[node].GetEnd())
		}
	}
	if metadata.Sealed(segment) && (end >= segment.GetEnd() || len(survivors) == len(segment.GetReplicas())) {
		return nil, nil
	}
	loss := &replicationv1.Loss{Topic: topic.Name(), Segment: segment.GetNumber(), KeptRecords: end - segment.GetBase(), Open: !metadata.Sealed(segment)}
	if !loss.GetOpen() {
		loss.LostRecords = segment.GetEnd() - end
	}
	if !req.GetConfirm() {
		return loss, nil
	}
	c.logger.Warn("giving up records on an operator's order", "topic", topic.Name(), "segment", segment.GetNumber(), "kept", loss.GetKeptRecords())
	defer c.mending.Raise()
	if loss.GetOpen() {
		return loss, c.onSegment(ctx, topic, segment, c.forceSeal)
	}
	_, err := c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_AbandonTail{
		AbandonTail: &replicationv1.AbandonTail{Segment: segment.GetNumber(), End: end},
	}})
	return loss, err
}

// forceSeal seals at the highest end that any replica tells, however few do.
func (c *Coordinator) forceSeal(ctx context.Context, topic *metadata.Topic, id uint64) (*metadata.Topic, error) {
	r, _ := topic.Range(id)
	segment := r.Unsealed()
	seal := &replicationv1.SealSegment{Segment: segment.GetNumber(), Extent: &replicationv1.Extent{End: segment.GetBase()}, Forced: true}
	answers, _ := c.fence(ctx, topic, segment, len(segment.GetReplicas())) // the lost ones fail, of course
	for _, extent := range answers {
		if extent.GetEnd() > seal.GetExtent().GetEnd() {
			seal.Extent = extent
		}
	}
	return c.commitSeal(ctx, topic, seal, "forced")
}
