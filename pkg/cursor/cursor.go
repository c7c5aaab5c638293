// Package cursor defines a reader's place in a topic, and which ranges it may read from there.
// It is pure: no clock, goroutine or I/O.
//
// A range begins at the highest end of its parents, so the offsets of any one key only rise,
// through every split and merge. A cursor is therefore just an offset for each key hash. It
// names no range, and stays valid when the ranges that it has passed are forgotten.
package cursor

import (
	"errors"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// Cursor says that every record below its key's mark has been read. It is immutable.
type Cursor struct {
	Topic uint64 // the topic's id
	Marks keyspace.Marks
}

// ErrGarbled is returned for text that String did not make.
var ErrGarbled = errors.New("the cursor is garbled; pass one exactly as it was given, or none to read from the start")

// String is the opaque text that clients keep.
func (c Cursor) String() string { return encode(kindCursor, c.Topic, c.Marks.Encode()) }

// Parse reverses String.
func Parse(text string) (Cursor, error) {
	topic, body, ok := decode(kindCursor, text)
	marks, err := keyspace.DecodeMarks(body)
	if !ok || err != nil {
		return Cursor{}, ErrGarbled
	}
	return Cursor{Topic: topic, Marks: marks}, nil
}

// Span is the key hashes of a range.
func Span(r *logv1.Range) keyspace.Span { return keyspace.Span{Lo: r.GetLo(), Hi: r.GetHi()} }

// Advance is the cursor after reading r up to, and not including, offset.
func (c Cursor) Advance(r *logv1.Range, offset uint64) Cursor {
	return Cursor{Topic: c.Topic, Marks: c.Marks.Raise(Span(r), offset)}
}

// Offset is where reading goes on in r. It may lie past the end of a closed range.
func (c Cursor) Offset(r *logv1.Range) uint64 {
	lowest, _ := c.Marks.Bounds(Span(r))
	return max(lowest, r.GetStart())
}

// Finished reports whether r is closed and has been read to its end.
func (c Cursor) Finished(r *logv1.Range) bool { return r.GetClosed() && c.Offset(r) >= r.GetEnd() }

// Frontier picks from a topic's ranges, oldest first, those that may be read now: the
// unfinished ones that share no key with an older unfinished one.
func (c Cursor) Frontier(ranges []*logv1.Range) []*logv1.Range {
	var (
		frontier []*logv1.Range
		unread   keyspace.Marks // 1 wherever an older range is unfinished
	)
	for _, r := range ranges {
		if c.Finished(r) {
			continue
		}
		if _, blocked := unread.Bounds(Span(r)); blocked == 0 {
			frontier = append(frontier, r)
		}
		unread = unread.Raise(Span(r), 1)
	}
	return frontier
}
