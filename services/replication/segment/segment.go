// Package segment holds what the primary, the follower and the readers of a segment share:
// its names on the wire and in the store, its commit mark, the traces that pass through it,
// and the outbox in which its answers gather. It never touches a disk.
package segment

import (
	"context"
	"sync"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/notify"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/store"
)

// ID is the store's name for ref.
func ID(ref *replicationv1.SegmentRef) store.ID {
	return store.ID{Topic: ref.GetTopicId(), Segment: ref.GetNumber()}
}

// Spec is the store's form of an assignment.
func Spec(a *replicationv1.Assignment) store.Spec {
	return store.Spec{ID: ID(a.GetSegment()), TopicName: a.GetTopic(), Base: a.GetBase(), Assigned: a.GetAssigned()}
}

// Mark is how far an open segment may be read on this node. It is safe for concurrent use.
type Mark struct {
	mu     sync.Mutex
	offset uint64
	final  bool
	moved  notify.Broadcast
}

// Advance raises the mark. Everything below offset must be committed, and in this node's store.
func (m *Mark) Advance(offset uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if offset > m.offset {
		m.offset = offset
		m.moved.Raise()
	}
}

// Finish tells readers to look elsewhere for what lies beyond the mark.
func (m *Mark) Finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.final = true
	m.moved.Raise()
}

// Watch gives the mark, and a channel that is closed when it changes, or nil if it is finished.
func (m *Mark) Watch() (offset uint64, moved <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.final {
		return m.offset, nil
	}
	return m.offset, m.moved.Next()
}

const traceparentKey = "traceparent"

// StartSpan begins a span under the one that traceparent names. Streams are shared by many
// traces, so their context travels with each batch instead of with the call.
func StartSpan(tracer trace.Tracer, traceparent, name string, options ...trace.SpanStartOption) trace.Span {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceparentKey: traceparent})
	_, span := tracer.Start(ctx, name, options...)
	return span
}

// Traceparent names span to another node.
func Traceparent(span trace.Span) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), span), carrier)
	return carrier[traceparentKey]
}

// Spans are spans that each end when an offset is reached. They are added in offset order.
type Spans []waitingSpan

type waitingSpan struct {
	end  uint64
	span trace.Span
}

// Add has span end once end is reached.
func (s *Spans) Add(end uint64, span trace.Span) { *s = append(*s, waitingSpan{end, span}) }

// Reach ends the spans that wait for offset or less.
func (s *Spans) Reach(offset uint64) {
	for ; len(*s) > 0 && (*s)[0].end <= offset; *s = (*s)[1:] {
		(*s)[0].span.End()
	}
}

// Fail ends all the spans as failed.
func (s *Spans) Fail(reason string) {
	for _, waiting := range *s {
		waiting.span.SetStatus(codes.Error, reason)
		waiting.span.End()
	}
	*s = nil
}
