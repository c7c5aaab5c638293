// Package keyspace is the arithmetic of the 64-bit hash space that ranges divide among a
// topic's keys and vnodes among topic names. It is pure: no clock, goroutine or I/O.
package keyspace

import (
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Hash places a key in the space. Stored data depends on it, so it never changes.
func Hash(key []byte) uint64 { return xxhash.Sum64(key) }

// HashString is Hash for a string.
func HashString(key string) uint64 { return xxhash.Sum64String(key) }

// Span is the hashes from Lo to Hi, both included.
type Span struct{ Lo, Hi uint64 }

// All is the whole space.
func All() Span { return Span{Hi: math.MaxUint64} }

// Contains reports whether hash lies in s.
func (s Span) Contains(hash uint64) bool { return s.Lo <= hash && hash <= s.Hi }

// Covers reports whether all of other lies in s.
func (s Span) Covers(other Span) bool { return s.Lo <= other.Lo && other.Hi <= s.Hi }

// Overlaps reports whether s and other share a hash.
func (s Span) Overlaps(other Span) bool { return s.Lo <= other.Hi && other.Lo <= s.Hi }

// Union is the least span that covers s and other.
func (s Span) Union(other Span) Span { return Span{min(s.Lo, other.Lo), max(s.Hi, other.Hi)} }

// Halves cuts s, which must hold at least two hashes, in the middle.
func (s Span) Halves() (low, high Span) {
	mid := s.Lo + (s.Hi-s.Lo)/2
	return Span{s.Lo, mid}, Span{mid + 1, s.Hi}
}

// Depth is the number of halvings that lead from the whole space to a span as wide as s.
func (s Span) Depth() int { return bits.LeadingZeros64(s.Hi - s.Lo) }

// Buddy is the other half of the span that s was cut from. The whole space is its own buddy.
func (s Span) Buddy() Span {
	width := s.Hi - s.Lo + 1
	return Span{s.Lo ^ width, s.Hi ^ width}
}

// String gives both ends in hexadecimal.
func (s Span) String() string { return fmt.Sprintf("%016x-%016x", s.Lo, s.Hi) }

// Tile divides the space into n spans, in order, by halving the widest one again and again.
func Tile(n int) []Span {
	queue := []Span{All()}
	for len(queue) < n {
		low, high := queue[0].Halves()
		queue = append(queue[1:], low, high)
	}
	first := slices.IndexFunc(queue, func(s Span) bool { return s.Lo == 0 })
	return slices.Concat(queue[first:], queue[:first])
}
