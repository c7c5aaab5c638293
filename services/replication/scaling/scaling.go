// Package scaling decides when a topic's ranges split and merge.
// It is pure: the time and the load are handed in, and the decisions handed back.
package scaling

import (
	"cmp"
	"slices"
	"time"

	"github.com/braid/braid/pkg/keyspace"
)

// A pair merges at this fraction of the rate that splits a range. The gap keeps it from
// splitting again at once.
const mergeFraction = 4

// The usual thresholds.
const (
	DefaultSplitBytesPerSecond = 8 << 20
	DefaultSplitAfter          = 5 * time.Second
	DefaultMergeAfter          = time.Minute
)

// Config holds the thresholds.
type Config struct {
	// A range splits when it has taken more than SplitBytesPerSecond for SplitAfter.
	SplitBytesPerSecond float64
	SplitAfter          time.Duration
	// Buddies merge when together they have taken under a quarter of that for MergeAfter.
	MergeAfter time.Duration
}

// Range is one observation of an active range.
type Range struct {
	ID   uint64
	Span keyspace.Span
	// BytesPerSecond is its rate since the previous observation.
	BytesPerSecond float64
	// Samples are the hashes of some recent keys.
	Samples []uint64
}

// Plan names ranges to split, and one range of each pair to merge.
type Plan struct{ Split, Merge []uint64 }

// Scaler remembers for how long one topic's ranges have been hot or cold. The zero value is ready.
type Scaler struct {
	hot, cold map[uint64]time.Time // since when; a pair goes by its lower range
}

// Decide takes in a topic's active ranges and plans what moves their number to between least
// and most, or, once it is there, what follows the load.
func (s *Scaler) Decide(cfg Config, now time.Time, ranges []Range, least, most int) Plan {
	var (
		plan      Plan
		hot, cold = map[uint64]time.Time{}, map[uint64]time.Time{}
	)
	for _, r := range widestFirst(ranges) {
		if r.BytesPerSecond > cfg.SplitBytesPerSecond && divisible(r.Samples) {
			hot[r.ID] = cmp.Or(s.hot[r.ID], now)
		}
		since, isHot := hot[r.ID]
		if count := len(ranges) + len(plan.Split); count < least || count < most && isHot && now.Sub(since) >= cfg.SplitAfter {
			plan.Split = append(plan.Split, r.ID)
		}
	}
	for _, pair := range narrowestFirst(ranges) {
		id := pair[0].ID
		// Time at the least does not count, or a member that restarts would cause a merge and a split.
		if len(ranges) > least && pair[0].BytesPerSecond+pair[1].BytesPerSecond < cfg.SplitBytesPerSecond/mergeFraction {
			cold[id] = cmp.Or(s.cold[id], now)
		}
		since, isCold := cold[id]
		if count := len(ranges) - len(plan.Merge); count > most || count > least && isCold && now.Sub(since) >= cfg.MergeAfter {
			plan.Merge = append(plan.Merge, id)
		}
	}
	s.hot, s.cold = hot, cold
	return plan
}

// Widest is the range to split when no load says which.
func Widest(ranges []Range) uint64 { return widestFirst(ranges)[0].ID }

// Narrowest is a range of the pair to merge when no load says which. A lone range gives itself.
func Narrowest(ranges []Range) uint64 {
	if pairs := narrowestFirst(ranges); len(pairs) > 0 {
		return pairs[0][0].ID
	}
	return ranges[0].ID
}

func widestFirst(ranges []Range) []Range {
	return slices.SortedFunc(slices.Values(ranges), func(a, b Range) int {
		return cmp.Or(cmp.Compare(a.Span.Depth(), b.Span.Depth()), cmp.Compare(a.Span.Lo, b.Span.Lo))
	})
}

// narrowestFirst lists the pairs of buddies, each with its lower range first.
func narrowestFirst(ranges []Range) (pairs [][2]Range) {
	sorted := widestFirst(ranges)
	for i := len(sorted) - 1; i > 0; i-- {
		if sorted[i].Span.Buddy() == sorted[i-1].Span {
			pairs = append(pairs, [2]Range{sorted[i-1], sorted[i]})
		}
	}
	return pairs
}

// divisible reports whether splitting can share out the load: no one key carries three
// quarters of it. Each split raises a hot key's share of its range, so splitting ends.
func divisible(samples []uint64) bool {
	counts, top := map[uint64]int{}, 0
	for _, hash := range samples {
		counts[hash]++
		top = max(top, counts[hash])
	}
	return 4*top < 3*len(samples)
}
