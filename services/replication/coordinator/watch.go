package coordinator

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	watchEvery = time.Second
	// stalledAfter is how long batches may wait for their quorum before the segment is given up.
	stalledAfter = 3 * time.Second
)

// watch looks at the topics that need it, every second and whenever a node's health changes.
func (c *Coordinator) watch(ctx context.Context) {
	scalers := scalers{}
	var frozen freeze
	for {
		changed := c.service.Monitor.Changed()
		topics := c.watched()
		survey := c.survey(ctx, topics...)
		c.mu.Lock()
		c.surveyed = survey
		c.mu.Unlock()
		if len(topics) > 0 {
			roster := c.service.roster()
			for _, topic := range topics {
				for _, r := range topic.Ranges {
					c.inspect(ctx, roster, topic, r, survey)
				}
				c.expire(topic, survey)
			}
		}
		scalers = c.scale(scalers, topics, survey)
		frozen = c.tendSplit(frozen)
		if !notify.Wait(ctx, changed, watchEvery) {
			return
		}
	}
}

// survey is what primaries say of their open segments. It has no entry for one that did not answer.
type survey map[segmentKey]*replicationv1.Progress

func (s survey) of(topic *metadata.Topic, segment *logv1.Segment) *replicationv1.Progress {
	return s[segmentKey{topic.ID(), segment.GetNumber()}]
}

// bytes is the size of a segment, open or sealed.
func (s survey) bytes(topic *metadata.Topic, segment *logv1.Segment) uint64 {
	return max(segment.GetBytes(), s.of(topic, segment).GetBytes())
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

// inspect seals a range's unsealed segment if it has failed, is due, or could be placed better.
// The next one opens when a writer asks.
func (c *Coordinator) inspect(ctx context.Context, roster roster, topic *metadata.Topic, r metadata.Range, s survey) {
	segment := r.Unsealed()
	if segment == nil {
		return
	}
	progress := s.of(topic, segment)
	step := c.seal
	switch {
	case !progress.GetLed() || progress.GetClosed() || segment.GetState() != logv1.SegmentState_SEGMENT_STATE_OPEN ||
		!c.service.Monitor.Healthy(ctx, primary(segment)):
		step = c.settle // which asks again, since the segment may only just have been opened
	case progress.GetStalled().AsDuration() > stalledAfter:
		c.shun(primary(segment))
	case c.due(topic, segment, progress):
	case progress.GetRefused() || c.illPlaced(ctx, roster, topic, segment):
		// Without a better place the segment stays, or it would be sealed over and over.
		if site, err := c.place(ctx, topic, r.GetId()); err != nil || !site.ideal {
			return
		}
	default:
		return
	}
	c.background(segmentKey{topic.ID(), segment.GetNumber()}, "seal a segment", func(ctx context.Context) error {
		return c.onSegment(ctx, topic, segment, step)
	})
}

func (c *Coordinator) due(topic *metadata.Topic, segment *logv1.Segment, progress *replicationv1.Progress) bool {
	opened := segment.GetOpenTime().AsTime()
	idle := min(time.Since(opened), time.Since(time.Unix(0, progress.GetLastTime())))
	return time.Since(opened) > c.segmentAge(topic) || idle > c.service.SegmentIdle || progress.GetBytes() >= c.segmentBytes(topic)
}

func (c *Coordinator) illPlaced(ctx context.Context, roster roster, topic *metadata.Topic, segment *logv1.Segment) bool {
	unfit := func(id string) bool { return !roster.node(id).welcoming() || !c.service.Monitor.Healthy(ctx, id) }
	if slices.ContainsFunc(metadata.Nodes(segment), unfit) {
		return true
	}
	policy := roster.policy(topic.Settings())
	if len(placement.Check(roster.placed(segment), policy)) == 0 {
		return false
	}
	// A soft policy may be as well met as it can be.
	better, err := roster.repair(topic, segment, policy)
	return err == nil && !sameNodes(better, metadata.Nodes(segment))
}
