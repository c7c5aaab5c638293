package primary

import (
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

const (
	// lagAfter is how long a follower may leave a segment waiting before it is reported as lagging.
	lagAfter = 2 * time.Second
	// longestQueue is the most that a node's other work excuses.
	longestQueue = 10 * time.Second
)

// activity is when a node last reported a sync, of any segment that is led here.
type activity struct {
	mu   sync.Mutex
	last time.Time
}

func (a *activity) note(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.last = now
}

func (a *activity) since() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	return time.Since(a.last)
}

// copyProgress is how far one replica has synced a segment. The lead's lock guards it.
type copyProgress struct {
	synced uint64
	moved  time.Time // when synced last rose, or began to be waited for
	active *activity // of its node
}

// expect notes that the segment is about to grow from end.
func (c *copyProgress) expect(end uint64, now time.Time) {
	if c.synced == end {
		c.moved = now
	}
}

func (c *copyProgress) reach(synced uint64) {
	c.synced, c.moved = synced, time.Now()
	c.active.note(c.moved)
}

// waited is how long the replica has owed a sync and made none.
func (c *copyProgress) waited(end uint64) time.Duration {
	if c.synced >= end {
		return 0
	}
	return time.Since(c.moved)
}

// stalled is waited, less the time that the node has spent on other segments. A node that works
// through a queue will come to this one, and a seal would only add to its load.
func (c *copyProgress) stalled(end uint64) time.Duration {
	waited := c.waited(end)
	return max(min(waited, c.active.since()), waited-longestQueue)
}

// progress is what the coordinator judges the segment by.
func (l *lead) progress() *replicationv1.Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &replicationv1.Progress{Led: true, Closed: l.closed, Commit: l.commit, Bytes: l.bytes, LastTime: l.lastTime, Samples: l.sampler.recent()}
	stalls := []time.Duration{l.own.stalled(l.end)}
	for _, f := range l.feeds {
		p.Refused = p.Refused || f.refused
		p.Lagging = p.Lagging || f.refused || f.waited(l.end) > lagAfter
		if f.refused {
			stalls = append(stalls, math.MaxInt64)
		} else {
			stalls = append(stalls, f.stalled(l.end))
		}
	}
	if len(l.waiting) > 0 {
		slices.Sort(stalls)
		p.Stalled = durationpb.New(min(stalls[l.tracker.Quorum()-1], time.Since(l.waiting[0].since)))
	}
	return p
}
