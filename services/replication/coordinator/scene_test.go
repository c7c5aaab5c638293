package coordinator

import (
	"strings"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
)

// scene is a cluster of nodes named by single letters, which are all well until told otherwise.
type scene struct {
	cluster
	pulses  map[string]*replicationv1.NodeStatus
	shunned string
}

func newScene(ids string) *scene {
	s := &scene{nodes: map[string]node{}, pulses: map[string]*replicationv1.NodeStatus{}}
	for id := range strings.SplitSeq(ids, "") {
		s.nodes[id] = node{ID: id, name: id, alive: true}
		s.pulses[id] = &replicationv1.NodeStatus{Boot: "boot of " + id}
	}
	return s
}

// kill stops a node's pulse, which membership has yet to notice.
func (s *scene) kill(id string) { delete(s.pulses, id) }

func (s *scene) drain(id string) {
	n := s.nodes[id]
	n.state = ring.Draining
	s.nodes[id] = n
}

func (s *scene) placer() placer {
	return placer{
		cluster: s.cluster,
		pulse:   func(id string) *replicationv1.NodeStatus { return s.pulses[id] },
		shuns:   func(id string) bool { return strings.Contains(s.shunned, id) },
	}
}

// topicOf has three replicas, and one range with these segments.
func topicOf(segments ...*logv1.Segment) *metadata.Topic {
	settings := &logv1.TopicSettings{Placement: placement.Policy{Replicas: 3}.Proto()}
	return &metadata.Topic{
		Info:   &logv1.Topic{Name: "t", Id: 1, Ranges: 1, Settings: settings},
		Ranges: []metadata.Range{{Range: &logv1.Range{Id: 1}, Segments: segments}},
	}
}

// segmentOn takes a capital letter for a replica that has confirmed its copy.
func segmentOn(state logv1.SegmentState, ids string) *logv1.Segment {
	segment := &logv1.Segment{Number: 1, State: state}
	for id := range strings.SplitSeq(ids, "") {
		segment.Replicas = append(segment.Replicas, &logv1.Replica{Node: strings.ToLower(id), Complete: id != strings.ToLower(id)})
	}
	return segment
}
