package client

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
)

// batchBytes is the size at which a batch is full. Only a larger record makes a larger one.
const batchBytes = 1 << 20

// batch is records on their way to one range. Its producer's lock guards it until it is settled.
type batch struct {
	lane     *lane
	data     record.Batch // nil while it is open, and once it is settled
	hash     uint64       // of one of its records
	bytes    int          // what it is charged
	deadline time.Time

	attempt *attempt // the latest, until it is answered
	// doubts counts the attempts that may have stored it. firstSegment is where the first went.
	doubts       int
	firstSegment uint64
	stored       bool

	parent trace.SpanContext // the first sampled context among its records
	span   trace.Span        // nil without a tracer

	callbacks []callback
	unwatched bool // it holds a record that only Flush reports on

	// done is closed once the batch has been reported or cut. Then the rest may be read freely.
	done  chan struct{}
	keys  keyspace.Span
	err   *ProduceError
	parts []*batch // what it was cut into
}

type callback struct {
	hash uint64
	done func(error)
}

// place says where a record went.
type place struct {
	batch *batch
	hash  uint64
}

// cut returns the part of b that belongs to l, or nil if there is none.
func (b *batch) cut(l *lane) *batch {
	data, _ := b.data.Cut(l.span) // it fails only on bytes that no Builder made
	if data == nil {
		return nil
	}
	part := &batch{
		lane: l, data: data, hash: firstHash(data), bytes: len(data), deadline: b.deadline,
		doubts: b.doubts, firstSegment: b.firstSegment, parent: b.parent, unwatched: b.unwatched,
		done: make(chan struct{}), keys: l.span,
	}
	for _, c := range b.callbacks {
		if l.span.Contains(c.hash) {
			part.callbacks = append(part.callbacks, c)
		}
	}
	b.parts = append(b.parts, part)
	return part
}

func firstHash(data record.Batch) uint64 {
	var first Record
	records, _ := data.Records() // it fails only on a compressed batch
	records.Next(&first)
	origin := data.Origin()
	return origin.Hash(first.Key)
}

// adopt makes the batch part of the trace in ctx, unless it is part of a sampled one.
func (b *batch) adopt(ctx context.Context) {
	if !b.parent.IsSampled() {
		b.parent = trace.SpanContextFromContext(ctx)
	}
}

// traceparent begins the batch's span at its first attempt, and gives the context for the primary.
func (b *batch) traceparent(tracer trace.Tracer, topic string) string {
	if tracer != nil && b.span == nil {
		_, b.span = tracer.Start(trace.ContextWithSpanContext(context.Background(), b.parent), "braid.produce",
			trace.WithSpanKind(trace.SpanKindProducer))
		if b.span.IsRecording() {
			b.span.SetAttributes(attribute.String("messaging.destination.name", topic),
				attribute.Int("messaging.batch.message_count", b.data.Count()))
		}
		b.parent = b.span.SpanContext()
	}
	if !b.parent.IsSampled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), b.parent), carrier)
	return carrier["traceparent"]
}

// report tells the outcome of a settled batch to all who wait for it.
func (b *batch) report() {
	var err error
	if b.err != nil {
		err = b.err
	}
	if b.span != nil {
		if err != nil {
			b.span.SetStatus(codes.Error, err.Error())
		}
		b.span.End()
	}
	for _, c := range b.callbacks {
		c.done(err)
	}
	close(b.done)
}

// wait reports whether the batch was done before ctx.
func (b *batch) wait(ctx context.Context) bool {
	select {
	case <-b.done:
		return true
	default:
	}
	select {
	case <-b.done:
		return true
	case <-ctx.Done():
		return false
	}
}

// outcome waits for a record, following it into the parts of its batch.
func (at place) outcome(ctx context.Context) *ProduceError {
	for b := at.batch; b.wait(ctx); {
		switch {
		case len(b.parts) == 0:
			return b.err
		case b.parts[0].keys.Contains(at.hash):
			b = b.parts[0]
		default:
			b = b.parts[1]
		}
	}
	return &ProduceError{Err: ctx.Err(), InDoubt: true}
}

// await waits for the records of one call, and sums up their outcomes.
func await(ctx context.Context, places []place) error {
	var failure *ProduceError
	for i, at := range places {
		err := at.outcome(ctx)
		if err != nil && failure == nil {
			failure = &ProduceError{Err: err.Err}
			for stored := range i {
				failure.Stored = append(failure.Stored, stored)
			}
		}
		if err != nil {
			failure.InDoubt = failure.InDoubt || err.InDoubt
		} else if failure != nil {
			failure.Stored = append(failure.Stored, i)
		}
	}
	if failure == nil {
		return nil
	}
	return failure
}
