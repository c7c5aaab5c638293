package metadata

import (
	"cmp"
	"iter"
	"slices"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// Topic is one version of a topic. It and everything that it points to are immutable.
type Topic struct {
	Info *logv1.Topic
	// Version rises with each change, and orders the assignments and removals of copies.
	Version uint64
	// Ranges are those that take writes or hold segments, by rising id.
	// The ones that are not closed tile the key space.
	Ranges []Range
	// Floor marks the offsets below which retention has removed records.
	Floor keyspace.Marks
	// Groups are sorted by name.
	Groups []*Group

	lastRange, lastSegment uint64
	partial                bool // a split has yet to install its last piece
}

// Range is a range with its chain of segments.
type Range struct {
	*logv1.Range
	// Segments rise by number and offset. Only the last may be unsealed.
	Segments []*logv1.Segment
	// Ledger is the encoded sequences of the producers, as of End.
	Ledger []byte
	// LastTime is the latest time of appending in this range or its ancestors.
	LastTime int64
}

// Name is the topic's name.
func (t *Topic) Name() string { return t.Info.GetName() }

// ID tells the topic from others that had its name.
func (t *Topic) ID() uint64 { return t.Info.GetId() }

// Settings has every default filled in, except for placement.
func (t *Topic) Settings() *logv1.TopicSettings { return t.Info.GetSettings() }

// NextSegment is the number that the next segment gets.
func (t *Topic) NextSegment() uint64 { return t.lastSegment + 1 }

// Range finds a range by id.
func (t *Topic) Range(id uint64) (Range, bool) {
	if i, ok := t.rangeIndex(id); ok {
		return t.Ranges[i], true
	}
	return Range{}, false
}

func (t *Topic) rangeIndex(id uint64) (int, bool) {
	return slices.BinarySearchFunc(t.Ranges, id, func(r Range, id uint64) int { return cmp.Compare(r.GetId(), id) })
}

// Active lists the ranges that take writes, oldest first.
func (t *Topic) Active() []Range {
	return slices.DeleteFunc(slices.Clone(t.Ranges), Range.GetClosed)
}

// RangeAt is the active range that holds hash.
func (t *Topic) RangeAt(hash uint64) Range {
	return t.Ranges[slices.IndexFunc(t.Ranges, func(r Range) bool { return !r.GetClosed() && r.Span().Contains(hash) })]
}

// Buddy is the active range that r can merge with.
func (t *Topic) Buddy(r Range) (Range, bool) {
	span := r.Span().Buddy()
	buddy := t.RangeAt(span.Lo)
	return buddy, buddy.Span() == span && buddy.GetId() != r.GetId()
}

// Infos is the public part of each range.
func Infos(ranges []Range) []*logv1.Range {
	infos := make([]*logv1.Range, len(ranges))
	for i, r := range ranges {
		infos[i] = r.Range
	}
	return infos
}

// Segments yields every segment, range by range.
func (t *Topic) Segments() iter.Seq[*logv1.Segment] {
	return func(yield func(*logv1.Segment) bool) {
		for _, r := range t.Ranges {
			for _, segment := range r.Segments {
				if !yield(segment) {
					return
				}
			}
		}
	}
}

// Segment finds a segment by number, or returns nil.
func (t *Topic) Segment(number uint64) *logv1.Segment {
	if r, i, ok := t.segmentIndex(number); ok {
		return t.Ranges[r].Segments[i]
	}
	return nil
}

func (t *Topic) segmentIndex(number uint64) (inRanges, inSegments int, ok bool) {
	for r := range t.Ranges {
		i, ok := slices.BinarySearchFunc(t.Ranges[r].Segments, number, func(s *logv1.Segment, number uint64) int {
			return cmp.Compare(s.GetNumber(), number)
		})
		if ok {
			return r, i, true
		}
	}
	return 0, 0, false
}

// NeedsTending reports whether anything may have to happen to the topic without a caller asking.
func (t *Topic) NeedsTending() bool {
	settings := t.Settings()
	if t.Info.GetRanges() != settings.GetMinRanges() {
		return true
	}
	expires := settings.GetRetentionAge().AsDuration() > 0 || settings.GetRetentionBytes() > 0
	for segment := range t.Segments() {
		if expires || !Whole(segment) {
			return true
		}
	}
	return false
}

// Span is the range's key hashes.
func (r Range) Span() keyspace.Span { return cursor.Span(r.Range) }

// Unsealed is the range's open or sealing segment, or nil.
func (r Range) Unsealed() *logv1.Segment {
	if n := len(r.Segments); n > 0 && !Sealed(r.Segments[n-1]) {
		return r.Segments[n-1]
	}
	return nil
}

// Sealed reports whether a segment's end is fixed.
func Sealed(s *logv1.Segment) bool { return s.GetState() == logv1.SegmentState_SEGMENT_STATE_SEALED }

// Whole reports whether every replica has confirmed that it holds all of a segment.
func Whole(s *logv1.Segment) bool {
	return !slices.ContainsFunc(s.GetReplicas(), func(r *logv1.Replica) bool { return !r.GetComplete() })
}

// Nodes lists the nodes of a segment's replicas, in order.
func Nodes(s *logv1.Segment) []string {
	nodes := make([]string, len(s.GetReplicas()))
	for i, replica := range s.GetReplicas() {
		nodes[i] = replica.GetNode()
	}
	return nodes
}

// Replica finds a node's part in a segment, or returns nil.
func Replica(s *logv1.Segment, node string) *logv1.Replica {
	for _, replica := range s.GetReplicas() {
		if replica.GetNode() == node {
			return replica
		}
	}
	return nil
}
