package coordinator

import (
	"context"
	"slices"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/replication/metadata"
)

// stalledAfter is how long batches may wait for their quorum before the segment is given up.
const stalledAfter = 3 * time.Second

// finding is what an unsealed segment needs.
type finding int

const (
	sound   finding = iota
	suspect         // its primary may have failed, or the segment may only just have been opened
	stalled         // its batches get no quorum
	spent           // it is due to roll, or the next one would be placed better
)

// inspect seals the unsealed segments that are not sound. A range's next one opens when a writer asks.
func (c *Coordinator) inspect(ctx context.Context, topics []*metadata.Topic, s survey) {
	in := inspection{cfg: &c.service.Config, placer: c.placer(ctx), survey: s, now: time.Now(), room: map[*topologyv1.Policy]bool{}}
	for _, topic := range topics {
		for _, r := range topic.Ranges {
			segment := r.Unsealed()
			switch in.examine(topic, segment) {
			case sound:
			case suspect:
				c.inTurn(topic, segment, c.settle)
			case stalled:
				// It takes no turn: writers wait, and Route sees no fault while the primary still leads.
				c.shun(primary(segment))
				c.background(keyOf(topic, segment), "seal a stalled segment", func(ctx context.Context) error {
					return c.onSegment(ctx, topic, segment, c.seal)
				})
			case spent:
				c.inTurn(topic, segment, c.seal)
			}
		}
	}
}

// inTurn takes a step for which no writer waits. One that does wait takes the step itself, in Route.
func (c *Coordinator) inTurn(topic *metadata.Topic, segment *logv1.Segment, step rangeStep) {
	c.background(keyOf(topic, segment), "seal a segment", func(ctx context.Context) error {
		return c.service.sealing.Do(ctx, func() error { return c.onSegment(ctx, topic, segment, step) })
	})
}

// inspection judges segments as of one moment.
type inspection struct {
	placer
	cfg    *Config
	survey survey
	now    time.Time
	room   map[*topologyv1.Policy]bool // whether there is an ideal site under a topic's own policy
}

// examine takes nil, which is sound, for a range with no unsealed segment.
func (in inspection) examine(topic *metadata.Topic, segment *logv1.Segment) finding {
	if segment == nil {
		return sound
	}
	switch progress := in.survey.of(topic, segment); {
	case !progress.GetLed() || progress.GetClosed() || segment.GetState() != logv1.SegmentState_SEGMENT_STATE_OPEN || !in.fit(primary(segment)):
		return suspect
	case progress.GetStalled().AsDuration() > stalledAfter:
		return stalled
	case in.due(topic, segment, progress):
		return spent
	// Without a better place the segment stays, or it would be sealed over and over.
	case (progress.GetRefused() || in.illPlaced(topic, segment)) && in.hasRoom(topic, segment):
		return spent
	}
	return sound
}

func (in inspection) due(topic *metadata.Topic, segment *logv1.Segment, progress *replicationv1.Progress) bool {
	age := in.now.Sub(segment.GetOpenTime().AsTime())
	idle := min(age, in.now.Sub(time.Unix(0, progress.GetLastTime())))
	return age > in.cfg.segmentAge(topic) || idle > in.cfg.SegmentIdle || progress.GetBytes() >= in.cfg.segmentBytes(topic)
}

func (in inspection) illPlaced(topic *metadata.Topic, segment *logv1.Segment) bool {
	unfit := func(r *logv1.Replica) bool { return !in.node(r.GetNode()).welcoming() || !in.fit(r.GetNode()) }
	if slices.ContainsFunc(segment.GetReplicas(), unfit) {
		return true
	}
	policy := in.policy(topic.Settings())
	if len(placement.Check(in.placed(segment), policy)) == 0 {
		return false
	}
	// A soft policy may be as well met as it can be.
	better, err := in.destination(topic, segment, policy)
	return err == nil && !sameNodes(better, metadata.Nodes(segment))
}

func (in inspection) hasRoom(topic *metadata.Topic, segment *logv1.Segment) bool {
	policy := topic.Settings().GetPlacement()
	if _, known := in.room[policy]; !known {
		site, err := in.place(topic, segment.GetRange())
		in.room[policy] = err == nil && site.ideal
	}
	return in.room[policy]
}
