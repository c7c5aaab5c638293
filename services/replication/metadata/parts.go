package metadata

import (
	"slices"

	"google.golang.org/protobuf/proto"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

const (
	// partBytes is the size at which the topics of a frozen arc are cut into another part.
	partBytes = 1 << 20
	// pieceSegments is how many segments of a larger topic stay together.
	pieceSegments = 1024
)

// FrozenParts is what the target of the split must install, in order. Each fits a log entry.
// It is nil unless the arc is frozen for that target. Removals stay with the source, which ordered them.
func (m *Machine) FrozenParts(target uint32) []*replicationv1.VnodeState {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.split.GetTarget() != target || m.split.GetReleased() {
		return nil
	}
	part := &replicationv1.VnodeState{Requests: slices.Clone(m.requests)}
	parts, size := []*replicationv1.VnodeState{part}, 0
	for topic := range m.topics.Values() {
		if !m.frozen(topic.Name()) {
			continue
		}
		for _, piece := range pieces(topic.stored()) {
			if size > partBytes {
				part, size = &replicationv1.VnodeState{}, 0
				parts = append(parts, part)
			}
			part.Topics, size = append(part.Topics, piece), size+proto.Size(piece)
		}
	}
	return parts
}

// pieces cuts a large topic into its outline, runs of segments, and groups.
func pieces(whole *replicationv1.TopicState) []*replicationv1.TopicState {
	list := []*replicationv1.TopicState{whole}
	if proto.Size(whole) <= partBytes {
		return list
	}
	named := &logv1.Topic{Name: whole.GetTopic().GetName()}
	addToRange := func(r *replicationv1.RangeState) {
		list = append(list, &replicationv1.TopicState{Topic: named, Ranges: []*replicationv1.RangeState{r}})
	}
	for _, r := range whole.GetRanges() {
		addToRange(&replicationv1.RangeState{Range: r.GetRange(), Ledger: r.GetLedger()})
		for run := range slices.Chunk(r.GetSegments(), pieceSegments) {
			addToRange(&replicationv1.RangeState{Range: r.GetRange(), Segments: run})
		}
		r.Ledger, r.Segments = nil, nil
	}
	for _, g := range whole.GetGroups() {
		list = append(list, &replicationv1.TopicState{Topic: named, Groups: []*replicationv1.GroupState{g}})
	}
	whole.Groups = nil
	for _, piece := range list[:len(list)-1] {
		piece.Partial = true
	}
	return list
}

// joined is the topic with what it lacks of a piece. A piece that comes again, however late, adds nothing.
func (t *Topic) joined(piece *Topic) *Topic {
	whole := *t
	whole.partial = t.partial && piece.partial
	whole.Ranges, whole.Groups = slices.Clone(t.Ranges), slices.Clone(t.Groups)
	for _, more := range piece.Ranges {
		i, known := whole.rangeIndex(more.GetId())
		if !known {
			continue
		}
		r := &whole.Ranges[i]
		if len(r.Ledger) == 0 {
			r.Ledger = more.Ledger
		}
		if n := len(r.Segments); n == 0 || len(more.Segments) > 0 && more.Segments[0].GetNumber() > r.Segments[n-1].GetNumber() {
			r.Segments = slices.Concat(r.Segments, more.Segments)
		}
	}
	for _, g := range piece.Groups {
		if i, known := whole.groupIndex(g.Name); !known {
			whole.Groups = slices.Insert(whole.Groups, i, g)
		}
	}
	return &whole
}
