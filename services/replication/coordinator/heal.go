package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	healEvery = time.Second
	// healRest lets changes gather between passes. A long pass rests ten times as long as it took.
	healRest = 2 * time.Millisecond
	// A node is given fillsPerRound fills at a time, and runs fillsAtOnce of them together.
	fillsPerRound, fillsAtOnce = 64, 8
)

// heal brings every replica of a sealed segment to its end, moves replicas that are out of
// place, and has removed copies deleted. A normal roll ends here too: its fills copy nothing.
func (c *Coordinator) heal(ctx context.Context) {
	var (
		mover mover
		round int
	)
	for {
		began := time.Now()
		incomplete := c.incomplete()
		c.forgetFilled(incomplete)
		for node, fills := range incomplete {
			// A round may not reach them all, and ones that cannot succeed must not starve the rest.
			round++
			first := round * fillsPerRound % len(fills)
			fills = slices.Concat(fills[first:], fills[:first])[:min(len(fills), fillsPerRound)]
			c.background(fillKey(node), "fill copies", func(ctx context.Context) error { return c.fillAll(ctx, fills) })
		}
		c.deliverRemovals()
		mover.pass(c)
		rest := min(max(healRest, 10*time.Since(began)), healEvery)
		if !notify.Wait(ctx, nil, rest) || !notify.Wait(ctx, c.healing, healEvery-rest) {
			return
		}
	}
}

type fillKey string

// fill is one replica that has not confirmed a sealed segment.
type fill struct {
	topic   *metadata.Topic
	segment *logv1.Segment
	replica *logv1.Replica
}

func (c *Coordinator) incomplete() map[string][]fill {
	fills := map[string][]fill{}
	for _, topic := range c.Machine.Tended() {
		for segment := range topic.Segments() {
			for _, replica := range segment.GetReplicas() {
				if metadata.Sealed(segment) && !replica.GetComplete() {
					fills[replica.GetNode()] = append(fills[replica.GetNode()], fill{topic, segment, replica})
				}
			}
		}
	}
	return fills
}

func (c *Coordinator) isUnfillable(key segmentKey) bool {
	_, marked := c.unfillable.Load(key)
	return marked
}

// forgetFilled drops the marks of unfillable segments that have since gone, or lost that replica.
func (c *Coordinator) forgetFilled(incomplete map[string][]fill) {
	gone := maps.Collect(c.unfillable.Range)
	if len(gone) == 0 {
		return
	}
	for _, fills := range incomplete {
		for _, f := range fills {
			delete(gone, keyOf(f.topic, f.segment))
		}
	}
	for key := range gone {
		c.unfillable.Delete(key)
	}
}

func (c *Coordinator) fillAll(ctx context.Context, fills []fill) error {
	if _, err := c.service.Monitor.Status(ctx, fills[0].replica.GetNode()); err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(fillsAtOnce)
	for _, f := range fills {
		group.Go(func() error { return c.service.filling.Do(ctx, func() error { return c.fill(ctx, f) }) })
	}
	return group.Wait()
}

// fill has no deadline, since it shares the healing rate with any number of others. The node
// gives up by itself when its sources do not deliver.
func (c *Coordinator) fill(ctx context.Context, f fill) error {
	sources := slices.DeleteFunc(completeFirst(f.segment), func(node string) bool { return node == f.replica.GetNode() })
	_, err := c.copiesOn(f.replica.GetNode()).Fill(ctx, &replicationv1.FillRequest{
		Assignment: assignment(f.topic, f.segment, f.replica), End: f.segment.GetEnd(), Sources: sources, Sealed: true,
	})
	key := keyOf(f.topic, f.segment)
	if fault.Reason(err) == logv1.Reason_REASON_BAD_COPY {
		c.unfillable.Store(key, true)
	}
	if err != nil {
		return err
	}
	c.unfillable.Delete(key)
	return c.changeReplicas(ctx, f.topic, &replicationv1.ChangeReplicas{Segment: f.segment.GetNumber(), Confirm: []*logv1.Replica{f.replica}})
}

// completeFirst lists a segment's nodes, those that have confirmed it first.
func completeFirst(segment *logv1.Segment) []string {
	nodes := metadata.Nodes(segment)
	slices.SortStableFunc(nodes, func(a, b string) int {
		return falseFirst(!metadata.Replica(segment, a).GetComplete(), !metadata.Replica(segment, b).GetComplete())
	})
	return nodes
}

func (c *Coordinator) changeReplicas(ctx context.Context, topic *metadata.Topic, change *replicationv1.ChangeReplicas) error {
	_, err := c.Change(ctx, topic, &replicationv1.Command{Change: &replicationv1.Command_ChangeReplicas{ChangeReplicas: change}})
	return err
}

// ReportDamage has a node's damaged copy filled again, after sealing its segment if that is open.
func (s *Service) ReportDamage(ctx context.Context, req *replicationv1.ReportDamageRequest) (*replicationv1.ReportDamageResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetTopic(), req.GetTopicId())
	if connect.CodeOf(err) == connect.CodeNotFound {
		return &replicationv1.ReportDamageResponse{}, nil // its removal is on the way
	} else if err != nil {
		return nil, err
	}
	segment := topic.Segment(req.GetSegment())
	switch replica := metadata.Replica(segment, req.GetNode()); {
	case replica == nil:
	case !metadata.Sealed(segment):
		err = c.onSegment(ctx, topic, segment, c.seal)
	case replica.GetComplete():
		c.logger.Warn("repairing a damaged copy", "topic", topic.Name(), "segment", segment.GetNumber(), "node", req.GetNode())
		err = c.changeReplicas(ctx, topic, &replicationv1.ChangeReplicas{Segment: segment.GetNumber(), Damaged: []string{req.GetNode()}})
		c.healing.Raise()
	}
	return &replicationv1.ReportDamageResponse{}, err
}
