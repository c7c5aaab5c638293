package coordinator

import (
	"context"
	"math"
	"slices"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/quorum"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
)

// sizesTimeout bounds a report's wait for the present sizes of open segments. Those of the last
// watch stand in for a primary that is slower.
const sizesTimeout = 250 * time.Millisecond

// ReportVnode counts what a vnode holds, and how safely.
func (s *Service) ReportVnode(ctx context.Context, _ *replicationv1.ReportVnodeRequest) (*replicationv1.ReportVnodeResponse, error) {
	c, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	soon, cancel := context.WithTimeout(ctx, sizesTimeout)
	defer cancel()
	pulse := s.pulses(ctx)
	return c.report(c.survey(soon, c.watched()...), func(n node) bool { return pulse(n.ID) != nil }), nil
}

// tally builds a report.
type tally struct {
	*replicationv1.ReportVnodeResponse
	cluster cluster
	up      func(node) bool
}

func (c *Coordinator) report(sizes survey, up func(node) bool) *replicationv1.ReportVnodeResponse {
	t := tally{&replicationv1.ReportVnodeResponse{Nodes: map[string]*replicationv1.NodeLoad{}}, c.service.cluster(), up}
	survey := c.lastSurvey()
	for _, topic := range c.Machine.Topics() {
		t.Topics, t.Ranges = t.Topics+1, t.Ranges+uint64(topic.Info.GetRanges())
		policy := t.cluster.policy(topic.Settings())
		for segment := range topic.Segments() {
			troubled := c.isUnfillable(keyOf(topic, segment))
			if !metadata.Sealed(segment) {
				troubled = survey.of(topic, segment).GetLagging()
			}
			t.add(segment, policy, max(survey.bytes(topic, segment), sizes.bytes(topic, segment)), troubled)
		}
	}
	for _, removal := range c.Machine.Removals(math.MaxInt) {
		t.load(removal.GetNode()).Removals++
	}
	return t.ReportVnodeResponse
}

func (t tally) load(node string) *replicationv1.NodeLoad {
	if t.Nodes[node] == nil {
		t.Nodes[node] = &replicationv1.NodeLoad{}
	}
	return t.Nodes[node]
}

// add counts a segment, which is troubled if it is open and a follower lags, or sealed and a fill has failed.
func (t tally) add(segment *logv1.Segment, policy placement.Policy, bytes uint64, troubled bool) {
	t.Segments, t.Bytes = t.Segments+1, t.Bytes+bytes
	// needed copies keep it readable, or let it be sealed. Until the first replica confirms a
	// sealed segment, all that is known is that a quorum holds it.
	needed, counts := 1, (*logv1.Replica).GetComplete
	if n := len(segment.GetReplicas()); !metadata.Sealed(segment) {
		t.OpenSegments++
		needed, counts = quorum.Size(n), func(*logv1.Replica) bool { return true }
	} else if !troubled && !slices.ContainsFunc(segment.GetReplicas(), counts) {
		needed, counts = quorum.Answers(n), func(*logv1.Replica) bool { return true }
	}
	var good []string
	for _, replica := range segment.GetReplicas() {
		load := t.load(replica.GetNode())
		load.Copies, load.Bytes = load.Copies+1, load.Bytes+bytes
		if n := t.cluster.node(replica.GetNode()); counts(replica) && n.state != ring.Removed && t.up(n) {
			good = append(good, n.ID)
		}
	}
	if len(good) < policy.Replicas || !metadata.Sealed(segment) && troubled || metadata.Sealed(segment) && needed > 1 {
		t.UnderReplicated++
	}
	vital := good
	if len(good) < needed {
		t.Unavailable++
		vital = metadata.Nodes(segment) // any of them may be the one that brings it back
	}
	if len(good) <= needed {
		for _, id := range vital {
			t.load(id).Indispensable++
		}
	}
	if slices.ContainsFunc(placement.Check(t.cluster.placed(segment), policy), func(v placement.Violation) bool {
		return v == placement.MissingAttribute || v == placement.TooFewDomains
	}) {
		t.Misplaced++
	}
}
