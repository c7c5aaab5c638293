package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/quorum"
	"github.com/braid/braid/services/replication/metadata"
)

// tornWait is how long the other replicas get to answer once one has dropped a torn write.
// If that write was in truth acknowledged and then damaged, one of them still has it.
const tornWait = 500 * time.Millisecond

// seal fixes the end of a range's unsealed segment, if it has one. The caller holds the range.
func (c *Coordinator) seal(ctx context.Context, topic *metadata.Topic, id uint64) (*metadata.Topic, error) {
	r, _ := topic.Range(id)
	segment := r.Unsealed()
	if segment == nil {
		return topic, nil
	}
	extent, err := c.closeOnPrimary(ctx, topic, segment)
	if ctx.Err() != nil { // the fault is not the primary's
		return nil, ctx.Err()
	} else if err != nil {
		return c.failOver(ctx, topic, segment, err)
	}
	return c.commitSeal(ctx, topic, &replicationv1.SealSegment{Segment: segment.GetNumber(), Extent: extent}, "roll")
}

// closeOnPrimary is the short way. Only one boot ever leads a segment, so once that has
// stopped and all that it took has committed, no replica can hold more.
func (c *Coordinator) closeOnPrimary(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment) (*replicationv1.Extent, error) {
	if segment.GetState() != logv1.SegmentState_SEGMENT_STATE_OPEN {
		return nil, errors.New("an earlier seal was cut short")
	}
	ctx, cancel := context.WithTimeout(ctx, primaryTimeout)
	defer cancel()
	res, err := c.primaryOn(primary(segment)).Close(ctx, &replicationv1.CloseRequest{Segment: ref(topic, segment)})
	return res.GetExtent(), err
}

// failOver seals without the primary: commit the intent, fence, take the highest end, copy the
// tail to a quorum, commit that end. Until the last step nothing binds, so any may be repeated.
func (c *Coordinator) failOver(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, cause error) (sealed *metadata.Topic, err error) {
	ctx, span := c.service.Tracer.Start(ctx, "coordinator.failover", trace.WithAttributes(
		attribute.String("braid.topic", topic.Name()), attribute.Int64("braid.segment", int64(segment.GetNumber()))))
	defer func() {
		if err != nil {
			span.SetStatus(codes.Error, err.Error())
		}
		span.End()
	}()
	if segment.GetState() == logv1.SegmentState_SEGMENT_STATE_OPEN {
		c.logger.Warn("failing over", "topic", topic.Name(), "segment", segment.GetNumber(), "primary", primary(segment), "cause", cause)
		if _, err := c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_BeginSeal{BeginSeal: segment.GetNumber()}}); err != nil {
			return nil, err
		}
	}
	answers, err := c.fence(ctx, topic, segment)
	end, enough := quorum.SealEnd(len(segment.GetReplicas()), answers.ends())
	if !enough {
		return nil, connect.Errorf(connect.CodeUnavailable, "too few replicas of segment %d of topic %q can tell its end: %v", segment.GetNumber(), topic.Name(), err)
	}
	holders := answers.reaching(end)
	if err := c.copyTail(ctx, topic, segment, end, holders); err != nil {
		return nil, err
	}
	return c.commitSeal(ctx, topic, &replicationv1.SealSegment{Segment: segment.GetNumber(), Extent: answers[holders[0]]}, "failover")
}

func (c *Coordinator) commitSeal(ctx context.Context, topic *metadata.Topic, seal *replicationv1.SealSegment, kind string) (*metadata.Topic, error) {
	topic, err := c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_SealSegment{SealSegment: seal}})
	if err == nil {
		c.service.seals.Add(ctx, 1, metric.WithAttributes(attribute.String("kind", kind)))
		c.healing.Raise()
	}
	return topic, err
}

// answers are what fenced replicas hold, by node.
type answers map[string]*replicationv1.Extent

func (a answers) ends() (ends []uint64) {
	for _, extent := range a {
		ends = append(ends, extent.GetEnd())
	}
	return ends
}

func (a answers) reaching(end uint64) (nodes []string) {
	for node, extent := range a {
		if extent.GetEnd() >= end {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// fence asks every replica, and returns once enough have answered or all have failed to.
// The error tells why those that failed did.
func (c *Coordinator) fence(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment) (answers, error) {
	replies, stop := askAll(ctx, segment.GetReplicas(), func(ctx context.Context, replica *logv1.Replica) (*replicationv1.FenceResponse, error) {
		return c.copiesOn(replica.GetNode()).Fence(ctx, &replicationv1.FenceRequest{Assignment: assignment(topic, segment, replica)})
	})
	defer stop()
	var (
		got      = answers{}
		errs     []error
		torn     bool
		patience <-chan time.Time
	)
	for range segment.GetReplicas() {
		select {
		case <-patience:
			return got, errors.Join(errs...)
		case reply := <-replies:
			if reply.err != nil {
				errs = append(errs, reply.err)
			} else {
				got[reply.node], torn = reply.value.GetExtent(), torn || reply.value.GetTorn()
			}
		}
		if len(got) >= quorum.Answers(len(segment.GetReplicas())) && patience == nil {
			if !torn {
				break
			}
			patience = time.After(tornWait)
		}
	}
	return got, errors.Join(errs...)
}

// copyTail returns once a quorum holds the segment up to end.
func (c *Coordinator) copyTail(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, end uint64, holders []string) error {
	missing := quorum.Size(len(segment.GetReplicas())) - len(holders)
	if missing <= 0 || end == segment.GetBase() {
		return nil
	}
	short := slices.DeleteFunc(slices.Clone(segment.GetReplicas()), func(r *logv1.Replica) bool { return slices.Contains(holders, r.GetNode()) })
	replies, stop := askAll(ctx, short, func(ctx context.Context, replica *logv1.Replica) (*replicationv1.FillResponse, error) {
		return c.copiesOn(replica.GetNode()).Fill(ctx, &replicationv1.FillRequest{Assignment: assignment(topic, segment, replica), End: end, Sources: holders})
	})
	defer stop()
	var errs []error
	for range short {
		if reply := <-replies; reply.err != nil {
			errs = append(errs, reply.err)
		} else if missing--; missing == 0 {
			return nil
		}
	}
	return connect.NewError(connect.CodeUnavailable,
		fmt.Sprintf("cannot copy the tail of segment %d of topic %q to a quorum: %v", segment.GetNumber(), topic.Name(), errors.Join(errs...)))
}
