package coordinator

import (
	"context"
	"slices"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	// movesEvery is how often all segments are looked at when nothing suggests a need.
	movesEvery = 10 * time.Second
	// movesAtOnce bounds a vnode's moves under way, so that a node stops shedding soon after it has room.
	movesAtOnce = 64
)

// mover moves the replicas of sealed segments to where they belong: off nodes that are
// leaving or short of disk, and into line with their policy. It adds before it removes.
type mover struct {
	version uint64    // of the ring at the last pass
	next    time.Time // when the next pass is due
}

func (p *mover) pass(c *Coordinator) {
	topology, _ := c.service.Directory.Ring()
	if topology.Version() == p.version && time.Now().Before(p.next) {
		return
	}
	began := time.Now()
	moves := c.service.cluster().moves(c.Machine.Topics(), c.isUnfillable)
	for _, m := range moves {
		if m.change != nil {
			c.background(keyOf(m.topic, m.segment), "move a segment", func(ctx context.Context) error {
				return c.changeReplicas(ctx, m.topic, m.change)
			})
		}
	}
	p.version, p.next = topology.Version(), time.Now().Add(movesEvery)
	if len(moves) > 0 { // again soon, yet never busy for more than a tenth of the time
		p.next = time.Now().Add(10 * time.Since(began))
	}
}

// move is a segment on its way, with the step that can be taken now, if any.
type move struct {
	topic   *metadata.Topic
	segment *logv1.Segment
	change  *replicationv1.ChangeReplicas
}

// moves lists the first that are under way or due. Those that wait for a copy which cannot be
// filled are left out, or enough of them would keep all others from beginning.
func (cl cluster) moves(topics []*metadata.Topic, unfillable func(segmentKey) bool) (moves []move) {
	for _, topic := range topics {
		policy := cl.policy(topic.Settings())
		for segment := range topic.Segments() {
			if change, underWay := cl.nextMove(topic, segment, policy); change != nil || underWay && !unfillable(keyOf(topic, segment)) {
				if moves = append(moves, move{topic, segment, change}); len(moves) == movesAtOnce {
					return moves
				}
			}
		}
	}
	return moves
}

// nextMove is the step that brings a segment nearer its place, if one can be taken now, and
// whether a move of it is under way.
func (cl cluster) nextMove(topic *metadata.Topic, segment *logv1.Segment, policy placement.Policy) (change *replicationv1.ChangeReplicas, underWay bool) {
	current := metadata.Nodes(segment)
	leaving := func(id string) bool { n := cl.node(id); return n.state != ring.Active || n.shortOfDisk() }
	if !metadata.Sealed(segment) || !slices.ContainsFunc(current, leaving) && len(placement.Check(cl.placed(segment), policy)) == 0 {
		return nil, false
	}
	wanted, err := cl.destination(topic, segment, policy)
	if err != nil || sameNodes(wanted, current) || !slices.ContainsFunc(current, cl.alive) {
		return nil, false
	}
	change = &replicationv1.ChangeReplicas{Segment: segment.GetNumber()}
	if change.Assign = without(wanted, current); len(change.Assign) > 0 {
		return change, true
	}
	for _, id := range wanted {
		// A copy on a node that is down may be lost with it, so it frees no other.
		if !cl.alive(id) || !metadata.Replica(segment, id).GetComplete() {
			return nil, cl.alive(id)
		}
	}
	change.Remove = without(current, wanted)
	return change, true
}

func (cl cluster) alive(id string) bool { return cl.node(id).alive }

// destination is where a segment's replicas should be, moving as few as possible. A node that is
// down keeps its replica until it is removed, and one short of disk until another has room.
func (cl cluster) destination(topic *metadata.Topic, segment *logv1.Segment, policy placement.Policy) ([]string, error) {
	current := metadata.Nodes(segment)
	var candidates, crowded []placement.Node
	for _, n := range cl.nodes {
		if n.welcoming() && !slices.Contains(current, n.ID) {
			candidates = append(candidates, n.Node)
		}
	}
	for _, id := range current {
		switch n := cl.node(id); {
		case n.state != ring.Active:
		case n.shortOfDisk():
			crowded = append(crowded, n.atLastResort())
		default:
			candidates = append(candidates, n.Node)
		}
	}
	for {
		wanted, err := placement.Repair(placementKey(topic, segment.GetNumber()), current, candidates, policy)
		if err == nil || len(crowded) == 0 {
			return wanted, err
		}
		candidates, crowded = append(candidates, crowded[0]), crowded[1:]
	}
}

func without(nodes, others []string) []string {
	return slices.DeleteFunc(slices.Clone(nodes), func(id string) bool { return slices.Contains(others, id) })
}

func sameNodes(a, b []string) bool { return len(a) == len(b) && len(without(a, b)) == 0 }
