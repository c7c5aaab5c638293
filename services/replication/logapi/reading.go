package logapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// batchesCost is the memory of the batches that a response is read from.
const batchesCost = 2 << 20

// readRequest is what Fetch and Subscribe are both asked.
type readRequest interface {
	GetTopic() string
	GetCursor() string
	GetFrom() string
	GetText() bool
	GetMaxRecords() uint32
	GetMaxBytes() uint32
}

// reading is one call's way through a topic. Each of its methods that returns records moves the
// cursor past them, and holds room in the budget until they are sent.
type reading struct {
	service       *Service
	topic, cursor string
	text          bool
	limit         size
}

func (s *Service) newReading(ctx context.Context, req readRequest) (*reading, error) {
	r := &reading{service: s, topic: req.GetTopic(), cursor: req.GetCursor(), text: req.GetText(), limit: size{
		records: int(min(cmp.Or(req.GetMaxRecords(), defaultRecords), maxRecords)),
		bytes:   int(min(cmp.Or(req.GetMaxBytes(), defaultBytes), maxBytes)),
	}}
	from, err := plain.ParseFrom(req.GetFrom(), time.Now())
	if err != nil {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "from: %v", err)
	}
	if r.cursor == "" && from != client.Start() {
		r.cursor, err = s.client.Seek(ctx, r.topic, from)
	}
	return r, err
}

// read returns a page of the records before the topic's present end.
func (r *reading) read(ctx context.Context) ([]*logv1.Record, error) {
	end, err := r.service.client.Seek(ctx, r.topic, client.End()) // before taking room, which an unavailable topic would sit on
	if err != nil || end == r.cursor {
		return nil, err
	}
	return r.readUntil(ctx, end)
}

// await returns a page once the topic has grown past the cursor, or nothing at the deadline.
func (r *reading) await(ctx context.Context, deadline time.Time) (records []*logv1.Record, err error) {
	for len(records) == 0 && err == nil {
		t, done := r.service.tails.take(r.topic)
		end, grown := t.await(ctx, r.cursor, deadline)
		done(!grown || end != "")
		switch {
		case !grown:
			return nil, ctx.Err()
		case end == "":
			records, err = r.read(ctx)
		default:
			if records, err = r.recall(ctx, t); len(records) == 0 && err == nil {
				records, err = r.readUntil(ctx, end)
			}
		}
	}
	return records, err
}

// recall returns a page of what the tail has read after the cursor, if that is still in memory.
func (r *reading) recall(ctx context.Context, t *tail) ([]*logv1.Record, error) {
	reply, err := r.service.reserve(ctx, r.limit.cost())
	if err != nil {
		return nil, err
	}
	p := page{limit: r.limit}
	r.cursor = r.service.recent.fill(&p, t, r.cursor)
	reply.grant.Shrink(p.size().cost()) // most such pages are small, and many are sent at once
	return reply.encode(&p, r.text), nil
}

// readUntil returns a page from the replicas, given a cursor that has been the topic's end.
func (r *reading) readUntil(ctx context.Context, end string) ([]*logv1.Record, error) {
	s := r.service
	reply, err := s.reserve(ctx, batchesCost+r.limit.cost())
	if err != nil {
		return nil, err
	}
	p := page{limit: r.limit}
	if consumer := s.parked.take(end, r.cursor); consumer != nil {
		_ = r.fill(ctx, &p, consumer, end) // a new consumer meets the error too, if it lasts
	}
	if !p.full() && r.cursor != end {
		var consumer *client.Consumer
		consumer, err = s.client.Consumer(ctx, r.topic, client.ConsumerConfig{From: client.AtCursor(r.cursor), Until: end, ReadAheadBytes: r.limit.bytes})
		if err == nil {
			err = r.fill(ctx, &p, consumer, end)
		}
	}
	if !p.empty() {
		err = nil // and so does the next call
	}
	reply.grant.Shrink(batchesCost + p.size().cost())
	return reply.encode(&p, r.text), err
}

// fill adds to the page from a consumer, which it then closes or parks for the next page.
func (r *reading) fill(ctx context.Context, p *page, consumer *client.Consumer, end string) (err error) {
	for err == nil && !p.full() {
		var d *client.Delivery
		if d, err = consumer.Next(ctx); err == nil {
			p.add(d)
		}
	}
	if r.cursor = consumer.Cursor(); err == nil && r.cursor != end {
		r.service.parked.put(end, r.cursor, consumer)
		return nil
	}
	consumer.Close()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
