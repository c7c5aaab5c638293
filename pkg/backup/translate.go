package backup

import (
	"cmp"
	"math/bits"
	"slices"
	"sort"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// maxDepth gives the most ranges that a topic can have.
const maxDepth = 10

// rangesFor is how many ranges an imported topic needs for a cursor to fall between two records
// of each. None may be wider than a range that the cursor is in, or straddle a step of its
// marks, because a file interleaves the records of different ranges in any order.
func rangesFor(at cursor.Cursor, ranges []*logv1.Range) uint32 {
	depth := 0
	for _, r := range at.Frontier(ranges) {
		depth = max(depth, cursor.Span(r).Depth())
	}
	for span := range at.Marks.All() {
		depth = max(depth, 64-bits.TrailingZeros64(span.Lo))
	}
	return 1 << min(depth, maxDepth)
}

// translator turns the cursors of a file into cursors of a new topic, whose ranges take the
// file's records in order from offset 0. In each range a group stops before the first record
// that it may not have committed, so with too few ranges it repeats records and never misses one.
type translator struct {
	ranges []target
	marks  []keyspace.Marks // by group
}

type target struct {
	span    keyspace.Span
	records uint64
	// ahead are the groups that have committed every record so far, the one to stop first at the end.
	ahead []stop
}

// stop is the offset in the file from which a group has not committed a range's records.
type stop struct {
	group  int
	offset uint64
}

func newTranslator(ranges int, cursors []cursor.Cursor) *translator {
	t := &translator{marks: make([]keyspace.Marks, len(cursors))}
	for _, span := range keyspace.Tile(ranges) {
		r := target{span: span}
		for group, at := range cursors {
			offset, _ := at.Marks.Bounds(span)
			r.ahead = append(r.ahead, stop{group, offset})
		}
		slices.SortFunc(r.ahead, func(a, b stop) int { return cmp.Compare(b.offset, a.offset) })
		t.ranges = append(t.ranges, r)
	}
	return t
}

// add takes in the next record, by its hash and its offset in the file.
func (t *translator) add(hash, offset uint64) {
	r := &t.ranges[sort.Search(len(t.ranges), func(i int) bool { return t.ranges[i].span.Hi >= hash })]
	for len(r.ahead) > 0 && r.ahead[len(r.ahead)-1].offset <= offset {
		t.halt(r)
	}
	r.records++
}

func (t *translator) halt(r *target) {
	group := r.ahead[len(r.ahead)-1].group
	t.marks[group], r.ahead = t.marks[group].Raise(r.span, r.records), r.ahead[:len(r.ahead)-1]
}

// finish gives each group's marks in the new topic, and those of its end.
func (t *translator) finish() (groups []keyspace.Marks, end keyspace.Marks) {
	for i := range t.ranges {
		r := &t.ranges[i]
		for len(r.ahead) > 0 {
			t.halt(r)
		}
		end = end.Raise(r.span, r.records)
	}
	return t.marks, end
}
