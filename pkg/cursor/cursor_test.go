package cursor_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
)

func wide() cursor.Cursor {
	c := cursor.Cursor{Topic: 42}
	for i, span := range keyspace.Tile(64) {
		c.Marks = c.Marks.Raise(span, 1_000_000_000+uint64(i))
	}
	return c
}

func TestTextIsSmallAndAnyChangeToItIsNoticed(t *testing.T) {
	text := wide().String()
	require.Less(t, len(text), 600)
	parsed, err := cursor.Parse(text)
	require.NoError(t, err)
	require.Equal(t, wide(), parsed)
	for i := range text {
		for _, garbled := range []string{text[:i], text[:i] + "-" + text[i+1:], text[:i] + text[i+1:]} {
			if _, err := cursor.Parse(garbled); garbled != text {
				require.ErrorIs(t, err, cursor.ErrGarbled, garbled)
			}
		}
	}
}

func TestAMergedRangeWaitsForBothParents(t *testing.T) {
	all := keyspace.All()
	lowSpan, highSpan := all.Halves()
	low := &logv1.Range{Id: 1, Lo: lowSpan.Lo, Hi: lowSpan.Hi, End: 10, Closed: true}
	high := &logv1.Range{Id: 2, Lo: highSpan.Lo, Hi: highSpan.Hi, End: 100, Closed: true}
	merged := &logv1.Range{Id: 3, Lo: all.Lo, Hi: all.Hi, Start: 100, End: 100}
	ranges := []*logv1.Range{low, high, merged}

	c := cursor.Cursor{}.Advance(low, 9).Advance(high, 100)
	require.Equal(t, []*logv1.Range{low}, c.Frontier(ranges))
	c = c.Advance(low, 10)
	require.Equal(t, []*logv1.Range{merged}, c.Frontier(ranges))
	require.EqualValues(t, 100, c.Offset(merged))
}

func FuzzParse(f *testing.F) {
	f.Add(wide().String(), wide().Marks.Encode())
	f.Fuzz(func(t *testing.T, text string, encoded []byte) {
		c, err := cursor.Parse(text)
		if err != nil { // a fuzzer rarely meets the checksum, so try what lies under it too
			if c.Marks, err = keyspace.DecodeMarks(encoded); err != nil {
				return
			}
		}
		again, err := cursor.Parse(c.String())
		require.NoError(t, err)
		require.True(t, again.Marks.Equal(c.Marks.Join(keyspace.Marks{})))
	})
}
