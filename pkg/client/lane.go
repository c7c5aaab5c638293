package client

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
)

const (
	// eagerBatches is how many batches may be on their way before the next one waits to fill up.
	eagerBatches = 2
	// recordOverhead is about what the encoding adds to a record.
	recordOverhead = 32
)

// lane is the ordered queue of a producer's unacknowledged batches for one span of keys, which
// lies within one range once it is routed. Its producer's lock guards it.
type lane struct {
	producer *Producer
	span     keyspace.Span
	// id names the producer in the lane's batches. Under one id no batch is ever skipped.
	id uint64

	queue    []*batch // oldest first; the last is open while builder holds records
	builder  record.Builder
	sent     int // how many of queue have gone along route
	sizeHint int // of recent batches

	route   *route // nil until the cluster has been asked
	topicID uint64 // of the topic that batches last went to
	listed  bool   // route's stream knows that the lane has a batch to send

	heard    time.Time // the last sign of progress
	trouble  trouble
	pause    time.Duration // before the cluster is next asked
	routing  bool          // a goroutine is asking
	watchdog *time.Timer
	watched  bool // watchdog is running
}

// fits reports whether r may join the open batch.
func (l *lane) fits(r *Record) bool {
	return l.builder.Count() == 0 || l.builder.Size()+r.Size()+recordOverhead <= batchBytes
}

// add copies r into the open batch, which it begins if there is none.
func (l *lane) add(ctx context.Context, r *Record, hash uint64) *batch {
	p := l.producer
	if l.builder.Count() == 0 {
		l.builder.Reset(p.client.buffers.Get(max(l.sizeHint, record.HeaderSize+r.Size()+recordOverhead)))
		l.push(&batch{hash: hash})
	}
	b := l.queue[len(l.queue)-1]
	l.builder.Add(r)
	p.charge(l.builder.Size() - b.bytes)
	b.bytes = l.builder.Size()
	b.adopt(ctx)
	return b
}

// push puts a new batch at the end of the queue, and starts its clock.
func (l *lane) push(b *batch) {
	now := time.Now()
	if len(l.queue) == 0 {
		l.heard = now
	}
	b.lane, b.keys, b.done, b.deadline = l, l.span, make(chan struct{}), now.Add(l.producer.client.timeout)
	l.queue = append(l.queue, b)
}

// finish closes the open batch, if there is one, and gives it its sequence.
func (l *lane) finish() {
	if l.builder.Count() == 0 {
		return
	}
	p := l.producer
	p.sequence++
	l.sizeHint = max(l.builder.Size(), l.sizeHint*3/4)
	l.queue[len(l.queue)-1].data = l.builder.Finish(record.Origin{
		Producer: l.id, Sequence: p.sequence, Span: l.span, Anchor: p.anchor, Chained: true,
	})
	// Only the lane that holds the anchor has records that depend on it.
	if p.cfg.Spread && l.span.Contains(p.anchor) {
		p.anchor = rand.Uint64()
	}
}

// sendable reports whether the next batch should go now.
func (l *lane) sendable() bool {
	return l.sent < len(l.queue) && (l.queue[l.sent].data != nil || l.sent < eagerBatches)
}

// advance does whatever the lane's batches need next. It follows every change to the lane.
func (l *lane) advance() {
	if len(l.queue) == 0 {
		return
	}
	l.watch()
	if l.route == nil && !l.routing {
		l.route = l.producer.routeFor(l.span)
	}
	if l.route != nil && !l.listed && l.sendable() {
		if l.listed = l.route.stream.list(l); !l.listed {
			l.unroute(l.route.stream.failure())
		}
	}
	if l.route == nil {
		l.findRoute()
	}
}

// acknowledge notes that b is stored, and settles the stored batches at the head of the queue.
func (l *lane) acknowledge(b *batch, now time.Time) {
	b.stored = true
	l.heard, l.trouble = now, trouble{}
	stored := 0
	for ; stored < len(l.queue) && l.queue[stored].stored; stored++ {
		l.settle(l.queue[stored], nil)
	}
	l.queue, l.sent = slices.Delete(l.queue, 0, stored), max(l.sent-stored, 0)
	if len(l.queue) == 0 {
		l.merge()
	}
	l.advance()
}

// fail gives up on every batch in the queue, since none may be stored without those before it.
func (l *lane) fail(cause error) {
	l.finish()
	for _, b := range l.queue {
		if b.stored {
			l.settle(b, nil)
		} else {
			l.settle(b, &ProduceError{Err: cause, InDoubt: b.doubts > 0})
		}
	}
	l.queue, l.sent, l.trouble, l.pause, l.id = nil, 0, trouble{}, 0, rand.Uint64()
}

func (l *lane) settle(b *batch, err *ProduceError) {
	p := l.producer
	if b.err = err; err == nil {
		p.stored += uint64(b.data.Count())
	} else if b.unwatched {
		p.noteFailure(err)
	}
	l.release(b)
	p.settled = append(p.settled, b)
}

// release gives back what b holds. A stream may still be reading a batch that has had no answer.
func (l *lane) release(b *batch) {
	if b.attempt == nil {
		l.producer.client.buffers.Put(b.data)
	}
	b.data = nil
	l.producer.charge(-b.bytes)
}

// halve hands the lane's keys and batches to two new lanes, and leaves it empty for good.
func (l *lane) halve() {
	l.finish()
	p := l.producer
	low, high := l.span.Halves()
	halves := []*lane{{span: low}, {span: high}}
	for _, half := range halves {
		half.producer, half.id, half.topicID, half.heard = p, l.id, l.topicID, time.Now()
		for _, b := range l.queue {
			if part := b.cut(half); part != nil {
				half.queue = append(half.queue, part)
				p.charge(part.bytes)
			}
		}
	}
	for _, b := range l.queue {
		l.release(b)
		b.callbacks = nil
		p.settled = append(p.settled, b)
	}
	l.queue, l.sent = nil, 0
	if i := p.laneOf(l.span.Lo); p.lanes[i] == l {
		p.lanes = slices.Replace(p.lanes, i, i+1, halves...)
	}
	for _, half := range halves {
		half.advance()
	}
}

// merge has the lane, which is idle, absorb idle buddies that lie in its range.
func (l *lane) merge() {
	p := l.producer
	for l.route != nil && l.route.span != l.span {
		own, other := p.laneOf(l.span.Lo), p.laneOf(l.span.Buddy().Lo)
		buddy := p.lanes[other]
		if p.lanes[own] != l || buddy.span != l.span.Buddy() || len(buddy.queue) > 0 {
			return
		}
		if l.span = l.span.Union(buddy.span); l.id != buddy.id {
			l.id = rand.Uint64()
		}
		p.lanes = slices.Delete(p.lanes, other, other+1)
	}
}
