package metadata

import (
	"cmp"
	"slices"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// copyKey names one node's copy of a segment.
type copyKey struct {
	node           string
	topic, segment uint64
}

func keyOf(r *replicationv1.Removal) copyKey {
	return copyKey{r.GetNode(), r.GetTopicId(), r.GetSegment()}
}

// horizon is the lowest number that a segment of the topic has or may yet get.
func (t *Topic) horizon() uint64 {
	lowest := t.NextSegment()
	for _, r := range t.Ranges {
		if len(r.Segments) > 0 {
			lowest = min(lowest, r.Segments[0].GetNumber())
		}
	}
	return lowest
}

func (s *state) orderRemovals(copies []copyKey, version, horizon uint64) {
	for _, key := range copies {
		s.removals[key] = &replicationv1.Removal{Node: key.node, TopicId: key.topic, Segment: key.segment, Version: version, Horizon: horizon}
	}
}

// confirmRemovals forgets removals, except those that have been ordered again since.
func (s *state) confirmRemovals(confirmed []*replicationv1.Removal) {
	for _, removal := range confirmed {
		if s.removals[keyOf(removal)].GetVersion() == removal.GetVersion() {
			delete(s.removals, keyOf(removal))
		}
	}
}

// Removals lists copies that nodes have yet to delete, up to perNode for each.
func (m *Machine) Removals(perNode int) []*replicationv1.Removal {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.listRemovals(perNode)
}

func (s *state) listRemovals(perNode int) []*replicationv1.Removal {
	var list []*replicationv1.Removal
	counts := map[string]int{}
	for key, removal := range s.removals {
		if counts[key.node]++; counts[key.node] > perNode {
			continue
		}
		list = append(list, removal)
	}
	slices.SortFunc(list, func(a, b *replicationv1.Removal) int {
		return cmp.Or(cmp.Compare(a.GetNode(), b.GetNode()), cmp.Compare(a.GetTopicId(), b.GetTopicId()), cmp.Compare(a.GetSegment(), b.GetSegment()))
	})
	return list
}
