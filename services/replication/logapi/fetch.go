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
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	defaultRecords = 1000
	defaultBytes   = 1 << 20
	maxBytes       = 4 << 20
	maxWait        = time.Minute
	// idleBeat keeps proxies from closing a quiet subscription.
	idleBeat = 30 * time.Second

	// What a response costs beside its keys and values: the batches that it is read from, and
	// the message of each record and header.
	batchesCost = 2 << 20
	messageCost = 384
	headerCost  = 64
)

// Fetch returns the next records, and waits for some if asked to.
func (s *Service) Fetch(ctx context.Context, req *logv1.FetchRequest) (*logv1.FetchResponse, error) {
	wait := req.GetWait().AsDuration()
	if wait < 0 || wait > maxWait {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "wait is %s, and must be from 0 to 60 seconds", wait)
	}
	r, err := s.newReading(ctx, req)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(wait)
	records, err := r.read(ctx, "")
	if err == nil && len(records) == 0 && wait > 0 {
		records, err = r.await(ctx, deadline)
	}
	return &logv1.FetchResponse{Records: records, Cursor: r.cursor}, err
}

// Subscribe is one Fetch after another. Between them it holds only a cursor, so a subscriber
// that stops reading costs no more than the response that it has left unread.
func (s *Service) Subscribe(ctx context.Context, req *logv1.SubscribeRequest, stream logv1connect.LogServiceSubscribeServerStream) error {
	r, err := s.newReading(ctx, req)
	if err != nil {
		return err
	}
	records, err := r.read(ctx, "")
	for ; err == nil; records, err = r.await(ctx, time.Now().Add(idleBeat)) {
		if err := stream.Send(&logv1.SubscribeResponse{Records: records, Cursor: r.cursor}); err != nil {
			return err
		}
	}
	return err
}

// readRequest is what Fetch and Subscribe are both asked.
type readRequest interface {
	GetTopic() string
	GetCursor() string
	GetFrom() string
	GetText() bool
	GetMaxRecords() uint32
	GetMaxBytes() uint32
}

// reading is one call's way through a topic.
type reading struct {
	service              *Service
	topic, cursor        string
	text                 bool
	maxRecords, maxBytes int
}

func (s *Service) newReading(ctx context.Context, req readRequest) (*reading, error) {
	r := &reading{
		service: s, topic: req.GetTopic(), cursor: req.GetCursor(), text: req.GetText(),
		maxRecords: int(min(cmp.Or(req.GetMaxRecords(), defaultRecords), maxRecords)),
		maxBytes:   int(min(cmp.Or(req.GetMaxBytes(), defaultBytes), maxBytes)),
	}
	from, err := plain.ParseFrom(req.GetFrom(), time.Now())
	if err != nil {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "from: %v", err)
	}
	if r.cursor == "" && from != client.Start() {
		r.cursor, err = s.client.Seek(ctx, r.topic, from)
	}
	return r, err
}

// read returns a response's worth of the records before the cursor until, or before the present
// end if that is empty. Their room in the budget lasts until they are sent.
func (r *reading) read(ctx context.Context, until string) (records []*logv1.Record, err error) {
	s := r.service
	if until == "" { // before taking room, which an unavailable topic would sit on
		if until, err = s.client.SeekEnd(ctx, r.topic, r.cursor); err != nil {
			return nil, err
		}
	}
	reply, err := s.reserve(ctx, int64(batchesCost+3*r.maxBytes+messageCost*r.maxRecords))
	if err != nil {
		return nil, err
	}
	defer func() {
		if len(records) == 0 {
			reply.release()
		}
	}()
	consumer, err := s.client.Consumer(ctx, r.topic, client.ConsumerConfig{From: client.AtCursor(r.cursor), Until: until, ReadAheadBytes: r.maxBytes})
	if err != nil {
		return nil, err
	}
	defer consumer.Close()
	for bytes := 0; len(records) < r.maxRecords && bytes < r.maxBytes; {
		d, err := consumer.Next(ctx)
		if err != nil {
			if len(records) > 0 || errors.Is(err, io.EOF) {
				break // the next call meets the error, if it lasts
			}
			return nil, err
		}
		records = append(records, plain.Encode(d, r.text))
		bytes += d.Size() + headerCost*len(d.Headers)
	}
	r.cursor = consumer.Cursor()
	return records, nil
}

// await reads once the topic has grown past the cursor, or returns nothing at the deadline.
func (r *reading) await(ctx context.Context, deadline time.Time) ([]*logv1.Record, error) {
	for {
		t, done := r.service.tails.take(r.topic)
		end, grown := t.await(ctx, r.cursor, deadline)
		done(!grown || end != "")
		if !grown {
			return nil, ctx.Err()
		}
		if records, err := r.read(ctx, end); err != nil || len(records) > 0 {
			return records, err
		}
	}
}
