// Package gcpace keeps a process with a small heap from collecting garbage
// hundreds of times a second under load, and one with a large heap from doubling it.
//
// It must never cost an idle process memory, nor a busy one more than a fixed
// amount beyond Go's default.
package gcpace

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// period is the time between collections to aim for.
	period = 250 * time.Millisecond
	// maxHeadroomBytes bounds the garbage that may gather to that end.
	maxHeadroomBytes = 96 << 20

	defaultPercent = 100
	// The runtime treats any smaller heap as this size.
	minHeapBytes = 4 << 20
)

// Start adjusts the collector after each cycle for the life of the process,
// unless GOGC is set.
func Start() {
	if os.Getenv("GOGC") == "" {
		(&pacer{last: time.Now(), percent: defaultPercent}).arm()
	}
}

type pacer struct {
	last      time.Time
	allocated uint64 // bytes, up to last
	percent   int
}

// arm drops an object, whose cleanup then tells that a cycle has ended.
func (p *pacer) arm() { runtime.AddCleanup(new(*byte), (*pacer).adjust, p) }

func (p *pacer) adjust() {
	defer p.arm()
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	now, allocated := time.Now(), samples[0].Value.Uint64()
	next := percent(allocated-p.allocated, now.Sub(p.last), samples[1].Value.Uint64())
	if next != p.percent {
		debug.SetGCPercent(next)
	}
	*p = pacer{now, allocated, next}
}

// percent returns the GOGC that would make a cycle last one period, at the rate
// at which the last one allocated.
func percent(allocated uint64, elapsed time.Duration, live uint64) int {
	headroom := min(float64(allocated)*float64(period)/float64(max(elapsed, 1)), maxHeadroomBytes)
	// A large heap is mostly records on their way, which are cheap to mark and dear to double.
	live = max(live, minHeapBytes)
	least := max(min(live, maxHeadroomBytes), live/2)
	return int(100 * max(headroom, float64(least)) / float64(live))
}
