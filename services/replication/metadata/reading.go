package metadata

import (
	"slices"
	"sort"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// stretchSegments is how many segments ahead a reader is told of.
const stretchSegments = 8

// Start is the cursor before every record that is kept.
func (t *Topic) Start() cursor.Cursor { return cursor.Cursor{Topic: t.ID(), Marks: t.Floor} }

// ParseCursor reads a client's cursor for this topic, even an expired one. Empty text is the start.
func (t *Topic) ParseCursor(text string) (cursor.Cursor, error) {
	if text == "" {
		return t.Start(), nil
	}
	c, err := cursor.Parse(text)
	switch {
	case err != nil:
		return c, fault.New(logv1.Reason_REASON_BAD_CURSOR, "%v", err)
	case c.Topic != t.ID():
		return c, fault.New(logv1.Reason_REASON_BAD_CURSOR,
			"the cursor belongs to another topic, or to an earlier topic named %q that was deleted; read from the start or a time instead", t.Name())
	}
	return c, nil
}

// Frontier is what a reader at c may read now, unless retention has passed c.
func (t *Topic) Frontier(c cursor.Cursor) ([]*logv1.Stretch, error) {
	if !c.Marks.Reaches(t.Floor) {
		return nil, t.expired()
	}
	var stretches []*logv1.Stretch
	for _, r := range c.Frontier(Infos(t.Ranges)) {
		stretch, err := t.Stretch(r, c.Offset(r))
		if err != nil {
			return nil, err
		}
		stretches = append(stretches, stretch)
	}
	return stretches, nil
}

// Stretch is what lies ahead of offset in the range that known was an earlier state of.
func (t *Topic) Stretch(known *logv1.Range, offset uint64) (*logv1.Stretch, error) {
	if _, floor := t.Floor.Bounds(cursor.Span(known)); offset < floor {
		return nil, t.expired()
	}
	r, ok := t.Range(known.GetId())
	if !ok { // forgotten once it held nothing, and the floor shows that the reader missed nothing
		gone := &logv1.Range{Id: known.GetId(), Lo: known.GetLo(), Hi: known.GetHi(), Start: offset, End: offset, Closed: true}
		return &logv1.Stretch{Range: gone, Offset: offset}, nil
	}
	ahead := r.Segments[sort.Search(len(r.Segments), func(i int) bool {
		return !Sealed(r.Segments[i]) || r.Segments[i].GetEnd() > offset
	}):]
	switch {
	case len(ahead) > 0:
		return &logv1.Stretch{
			Range: r.Range, Offset: max(offset, ahead[0].GetBase()),
			Segments: slices.Clip(ahead[:min(len(ahead), stretchSegments)]),
		}, nil
	case offset > r.GetEnd() && !r.GetClosed():
		return nil, BeyondEnd(t.Name())
	}
	return &logv1.Stretch{Range: r.Range, Offset: r.GetEnd()}, nil
}

func (t *Topic) expired() error {
	return fault.New(logv1.Reason_REASON_CURSOR_EXPIRED,
		"retention has removed records of topic %q that the cursor had not read; read from the start, or reset the group, to go on with what is kept", t.Name())
}

// BeyondEnd is the error for an offset that no record of a topic has reached.
func BeyondEnd(topic string) error {
	return fault.New(logv1.Reason_REASON_BAD_CURSOR,
		"the cursor lies beyond the end of topic %q, as after a restore from an older backup; read from the start or a time instead", topic)
}
