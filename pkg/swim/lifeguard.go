package swim

import (
	"math"
	"slices"
	"time"
)

const (
	// maxAccusers independent accusers bring a suspicion down to its shortest timeout.
	maxAccusers = 3
	// loneAccuserFactor stretches the timeout of a suspicion that nobody seconds.
	loneAccuserFactor = 4
	maxHealthScore    = 7
)

// Suspicion times one suspect, at one incarnation. The more members accuse it independently, the
// sooner it is dead, so that one member with a bad network cannot hurry a verdict.
type Suspicion struct {
	shortest time.Duration
	needed   int // accusers beyond the first that bring the timeout down to shortest
	accusers []string
}

// NewSuspicion returns a suspicion with no accuser, in a cluster of the given number of live
// members, the suspect included. Its shortest timeout is base up to ten members, and grows with the
// logarithm beyond, as the time for a refutation to spread does.
func NewSuspicion(base time.Duration, members int) Suspicion {
	return Suspicion{
		shortest: time.Duration(float64(base) * max(1, math.Log10(float64(members)))),
		needed:   min(maxAccusers-1, max(0, members-2)),
	}
}

// Accuse counts a member whose own probe of the suspect failed, and reports whether that is news.
func (s *Suspicion) Accuse(by string) bool {
	if len(s.accusers) == maxAccusers || slices.Contains(s.accusers, by) {
		return false
	}
	s.accusers = append(s.accusers, by)
	return true
}

// Accusers returns the members counted so far. The caller must not change the slice.
func (s *Suspicion) Accusers() []string { return s.accusers }

// Hasten brings the timeout down to its shortest, as when another member has reached its verdict.
func (s *Suspicion) Hasten() { s.needed = 0 }

// Timeout is how long after its start the suspicion becomes a verdict.
func (s *Suspicion) Timeout() time.Duration {
	seconds := max(0, len(s.accusers)-1)
	if seconds >= s.needed {
		return s.shortest
	}
	doubt := 1 - math.Log(float64(seconds+1))/math.Log(float64(s.needed+1))
	return s.shortest + time.Duration(doubt*(loneAccuserFactor-1)*float64(s.shortest))
}

// Health is a member's doubt about its own network and speed, zero when it has none. A member in
// doubt probes less often and waits longer, instead of accusing healthy peers.
type Health int

// Worse returns the health after a sign that the fault is local.
func (h Health) Worse() Health { return min(h+1, maxHealthScore) }

// Better returns the health after a probe that was answered.
func (h Health) Better() Health { return max(h-1, 0) }

// Stretch lengthens a probe interval or timeout in step with the doubt.
func (h Health) Stretch(d time.Duration) time.Duration { return d * time.Duration(h+1) }
