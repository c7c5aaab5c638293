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
	n, open := len(segment.GetReplicas()), !metadata.Sealed(segment)
	survivors := slices.DeleteFunc(slices.Clone(segment.GetReplicas()), func(r *logv1.Replica) bool {
		return slices.Contains(req.GetLostNodes(), r.GetNode())
	})
	hasQuorum := len(survivors) >= quorum.Size(n)
	if slices.ContainsFunc(survivors, (*logv1.Replica).GetComplete) || hasQuorum && segment.GetState() == logv1.SegmentState_SEGMENT_STATE_OPEN {
		return nil, nil
	}
	best, undamaged, err := c.salvage(ctx, topic, segment, survivors)
	if err != nil || open && hasQuorum && undamaged >= quorum.Answers(n) || !open && best.GetEnd() >= segment.GetEnd() {
		return nil, err
	}
	loss := &replicationv1.Loss{Topic: topic.Name(), Segment: segment.GetNumber(), KeptRecords: best.GetEnd() - segment.GetBase(), Open: open}
	if !open {
		loss.LostRecords = segment.GetEnd() - best.GetEnd()
	}
	if !req.GetConfirm() {
		return loss, nil
	}
	c.logger.Warn("giving up records on an operator's order", "topic", topic.Name(), "segment", segment.GetNumber(), "kept", loss.GetKeptRecords())
	if open {
		return loss, c.onSegment(ctx, topic, segment, func(ctx context.Context, topic *metadata.Topic, _ uint64) (*metadata.Topic, error) {
			return c.commitSeal(ctx, topic, &replicationv1.SealSegment{Segment: segment.GetNumber(), Extent: best, Forced: true}, "forced")
		})
	}
	defer c.healing.Raise()
	_, err = c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_AbandonTail{
		AbandonTail: &replicationv1.AbandonTail{Segment: segment.GetNumber(), End: best.GetEnd()},
	}})
	return loss, err
}

// salvage finds the longest intact copy. Every survivor must answer: silence gives up nothing.
func (c *Coordinator) salvage(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, survivors []*logv1.Replica) (best *replicationv1.Extent, undamaged int, err error) {
	best = &replicationv1.Extent{End: segment.GetBase()}
	for _, replica := range survivors {
		res, err := c.copiesOn(replica.GetNode()).Salvage(ctx, &replicationv1.SalvageRequest{Assignment: assignment(topic, segment, replica)})
		if err != nil {
			return nil, 0, connect.Errorf(connect.CodeFailedPrecondition,
				"node %s may hold segment %d of topic %q and does not tell (%v); bring it back, or name it as lost too",
				replica.GetNode(), segment.GetNumber(), topic.Name(), err)
		}
		if !res.GetDamaged() {
			undamaged++
		}
		if res.GetExtent().GetEnd() > best.GetEnd() {
			best = res.GetExtent()
		}
	}
	return best, undamaged, nil
}
