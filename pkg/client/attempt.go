package client

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// attempt is one sending of a batch. It is immutable.
type attempt struct {
	lane  *lane
	batch *batch
	route *route
}

// take adds the lane's sendable batches to a message of s, as far as they fit, and lists the
// lane again if some are left.
func (l *lane) take(s *appendStream, m *message) {
	p := l.producer
	p.mu.Lock()
	defer p.unlock()
	if l.route == nil || l.route.stream != s {
		return
	}
	l.listed, l.topicID = false, l.route.topicID
	for l.sendable() && m.fits(l.queue[l.sent].bytes) {
		b := l.queue[l.sent]
		if b.data == nil {
			l.finish()
		}
		if b.attempt != nil { // an earlier stream may still be reading these bytes
			b.data = slices.Clone(b.data)
		}
		if l.sent > 0 {
			b.data.Link(l.queue[l.sent-1].data.Origin().Sequence)
		} else {
			b.data.Link(0)
		}
		b.attempt = &attempt{l, b, l.route}
		m.add(&logv1.Append{
			Id: s.expect(b.attempt), Topic: p.topic, TopicId: l.route.topicID, Segment: l.route.segment,
			FirstSegment: b.firstSegment, Batch: b.data, Traceparent: b.traceparent(p.client.tracer, p.topic),
		}, p.cfg.Compress)
		if b.doubts++; b.firstSegment == 0 {
			b.firstSegment = l.route.segment
		}
		l.sent++
	}
	l.advance()
}

// answered handles the primary's answer. A nil refusal means that the batch is stored.
func (a *attempt) answered(refusal *logv1.Refusal, now time.Time) {
	l, b := a.lane, a.batch
	l.producer.mu.Lock()
	defer l.producer.unlock()
	if b.data == nil {
		return // settled or cut meanwhile
	}
	latest := b.attempt == a
	if latest {
		b.attempt = nil
	}
	if refusal == nil {
		l.acknowledge(b, now)
		return
	}
	reason := refusal.GetReason()
	if leavesNoDoubt(reason) {
		if b.doubts--; b.doubts == 0 {
			b.firstSegment = 0
		}
	}
	if !latest || a.route != l.route {
		return // the lane has moved on, and sends the batch again
	}
	cause := fault.New(reason, "%s", refusal.GetMessage())
	switch {
	case reason == logv1.Reason_REASON_CUT_BATCH && l.span.Lo < l.span.Hi:
		l.halve()
	case refusedForGood(reason) && b == l.queue[0]: // a later one is refused again once it is first
		if leavesNoDoubt(reason) { // the verdict holds for earlier attempts too
			b.doubts = 0
		}
		l.fail(cause)
	default:
		l.unroute(cause)
		l.advance()
	}
}

// broke handles the failure of a stream that the lane was listed on or had sent along.
func (l *lane) broke(s *appendStream) {
	l.producer.mu.Lock()
	defer l.producer.unlock()
	if l.route != nil && l.route.stream == s {
		l.unroute(s.failure())
		l.advance()
	}
}

// leavesNoDoubt reports whether a refusal shows that its attempt stored nothing.
func leavesNoDoubt(reason logv1.Reason) bool {
	switch reason {
	case logv1.Reason_REASON_INTERRUPTED, logv1.Reason_REASON_FORGOTTEN, logv1.Reason_REASON_UNSPECIFIED:
		return false
	default:
		return true
	}
}

func refusedForGood(reason logv1.Reason) bool {
	switch reason {
	case logv1.Reason_REASON_INVALID_BATCH, logv1.Reason_REASON_OUT_OF_ORDER,
		logv1.Reason_REASON_SEQUENCE_REUSED, logv1.Reason_REASON_FORGOTTEN:
		return true
	default:
		return false
	}
}
