package client

import (
	"errors"
	"time"
)

const (
	// A lane with no answer asks the cluster whether its route still stands: soon if its whole
	// stream is silent, and later if the primary is only busy.
	stalledAfter     = 250 * time.Millisecond
	busyStalledAfter = time.Second
	// stalledPause separates the questions of a stream's stalled lanes, after a burst of
	// stalledBurst. A thousand of them would otherwise swamp a cluster that is merely slow.
	stalledPause = 50 * time.Millisecond
	stalledBurst = 32
	// abandonAfter is how long a stream may leave all its batches unanswered.
	abandonAfter = 15 * time.Second
)

var errSilent = errors.New("the primary does not answer")

// watch keeps the watchdog running while the lane has batches.
func (l *lane) watch() {
	switch {
	case l.watched:
	case l.watchdog == nil:
		l.watchdog = time.AfterFunc(stalledAfter, l.check)
	default:
		l.watchdog.Reset(stalledAfter)
	}
	l.watched = true
}

// check has a stalled lane ask for its route, which is also where an overdue one fails.
func (l *lane) check() {
	l.producer.mu.Lock()
	defer l.producer.unlock()
	if l.watched = len(l.queue) > 0; !l.watched {
		return
	}
	silence := time.Since(l.heard)
	if !l.routing && l.route != nil && silence >= stalledAfter {
		s := l.route.stream
		silent := s.silence() >= stalledAfter
		if silent {
			l.producer.client.entries.failed(s.addr) // it is not the one to ask
		}
		if (silent || silence >= busyStalledAfter) && (s.mayAsk() || time.Now().After(l.queue[0].deadline)) {
			l.findRoute()
		}
	}
	l.watchdog.Reset(max(stalledAfter-silence, stalledPause, min(silence/16, longestPause)))
}

// silence is how long the stream has been waiting for any answer.
func (s *appendStream) silence() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.attempts) == 0 {
		return 0
	}
	return time.Since(s.heard)
}

// mayAsk reports whether it is a stalled lane's turn to ask for its route.
func (s *appendStream) mayAsk() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.deserted || s.questions.Allow()
}

// desert notes that a stalled lane has been moved to another primary. The others need not take
// turns to find out the same.
func (s *appendStream) desert() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deserted = true
}
