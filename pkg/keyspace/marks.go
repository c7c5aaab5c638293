package keyspace

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"math/bits"
	"slices"
	"sort"
)

// Marks gives every hash a number that only rises: how far a reader has come, how far
// retention has cut, the last sequence of a producer. It names no range, so it keeps its
// meaning through any split or merge. It is immutable, and the zero value marks everything 0.
type Marks struct {
	// steps rise strictly by lo, and each differs in mark from the one before it.
	// Hashes below the first step have mark 0.
	steps []step
}

type step struct{ lo, mark uint64 }

// At is the mark of one hash.
func (m Marks) At(hash uint64) uint64 {
	if i := m.after(hash); i > 0 {
		return m.steps[i-1].mark
	}
	return 0
}

// after is the index of the first step that begins above hash.
func (m Marks) after(hash uint64) int {
	return sort.Search(len(m.steps), func(i int) bool { return m.steps[i].lo > hash })
}

// Bounds gives the lowest and the highest mark within span.
func (m Marks) Bounds(span Span) (lowest, highest uint64) {
	lowest = m.At(span.Lo)
	highest = lowest
	for _, s := range m.steps[m.after(span.Lo):m.after(span.Hi)] {
		lowest, highest = min(lowest, s.mark), max(highest, s.mark)
	}
	return lowest, highest
}

// Raise lifts every mark within span to at least mark.
func (m Marks) Raise(span Span, mark uint64) Marks { return m.Join(only(span, mark)) }

// Join takes the higher mark at every hash.
func (m Marks) Join(other Marks) Marks {
	return combine(m, other, func(a, b uint64) uint64 { return max(a, b) })
}

// Clip resets every mark outside span to 0.
func (m Marks) Clip(span Span) Marks {
	return combine(m, only(span, math.MaxUint64), func(a, b uint64) uint64 { return min(a, b) })
}

// Reaches reports whether no mark of m is below that of other.
func (m Marks) Reaches(other Marks) bool { return m.Join(other).Equal(m) }

// Equal reports whether both agree at every hash.
func (m Marks) Equal(other Marks) bool { return slices.Equal(m.steps, other.steps) }

// Steps is how often the mark changes, which the size of the encoding follows.
func (m Marks) Steps() int { return len(m.steps) }

// IsZero reports whether every mark is 0.
func (m Marks) IsZero() bool { return len(m.steps) == 0 }

// All yields, in order, the spans that tile the space and the mark of each.
func (m Marks) All() iter.Seq2[Span, uint64] {
	return func(yield func(Span, uint64) bool) {
		var last step
		for _, s := range m.steps {
			if s.lo > 0 && !yield(Span{last.lo, s.lo - 1}, last.mark) {
				return
			}
			last = s
		}
		yield(Span{last.lo, math.MaxUint64}, last.mark)
	}
}

func only(span Span, mark uint64) Marks {
	if span.Hi == math.MaxUint64 {
		return Marks{[]step{{span.Lo, mark}}}
	}
	return Marks{[]step{{span.Lo, mark}, {span.Hi + 1, 0}}}
}

func combine(a, b Marks, choose func(a, b uint64) uint64) Marks {
	var (
		out                []step
		markA, markB, last uint64
	)
	for x, y := a.steps, b.steps; len(x)+len(y) > 0; {
		lo := uint64(math.MaxUint64)
		if len(x) > 0 {
			lo = x[0].lo
		}
		if len(y) > 0 {
			lo = min(lo, y[0].lo)
		}
		if len(x) > 0 && x[0].lo == lo {
			markA, x = x[0].mark, x[1:]
		}
		if len(y) > 0 && y[0].lo == lo {
			markB, y = y[0].mark, y[1:]
		}
		if mark := choose(markA, markB); mark != last {
			out, last = append(out, step{lo, mark}), mark
		}
	}
	return Marks{out}
}

// Encode gives the stored form: two varints a step. The first is the step's lowest hash with
// its bits reversed, which is small because spans are cut in halves.
func (m Marks) Encode() []byte {
	var out []byte
	for _, s := range m.steps {
		out = binary.AppendUvarint(out, bits.Reverse64(s.lo))
		out = binary.AppendUvarint(out, s.mark)
	}
	return out
}

// ErrMalformed is returned for bytes that Encode did not make.
var ErrMalformed = errors.New("malformed key-space marks")

// DecodeMarks reverses Encode.
func DecodeMarks(data []byte) (Marks, error) {
	var (
		m    Marks
		last step
	)
	for len(data) > 0 {
		reversed, n := binary.Uvarint(data)
		if n <= 0 {
			return Marks{}, ErrMalformed
		}
		mark, k := binary.Uvarint(data[n:])
		next := step{bits.Reverse64(reversed), mark}
		if k <= 0 || next.mark == last.mark || len(m.steps) > 0 && next.lo <= last.lo {
			return Marks{}, ErrMalformed
		}
		m.steps, last, data = append(m.steps, next), next, data[n+k:]
	}
	return m, nil
}
