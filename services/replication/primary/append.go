package primary

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// maxUnanswered is how many batches a stream may be owed answers for before it is read no further.
const maxUnanswered = 1 << 14

// Append serves one client's stream of batches.
func (p *Primary) Append(ctx context.Context, stream logv1connect.BatchServiceAppendServerStream) error {
	s := &session{stream: stream, sent: notify.NewSignal()}
	s.answers, ctx = segment.NewOutbox(ctx, s.send)
	defer s.answers.Close()
	for {
		req, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return s.await(ctx, 0)
		} else if err != nil {
			return err
		}
		if count := len(req.GetAppends()); count > maxUnanswered {
			return connect.Errorf(connect.CodeResourceExhausted, "the request has %d batches and the limit is %d", count, maxUnanswered)
		}
		if err := cmp.Or(ctx.Err(), s.await(ctx, maxUnanswered), p.Store.WaitRoom(ctx)); err != nil {
			return err
		}
		s.owed.Add(int64(len(req.GetAppends())))
		for _, a := range req.GetAppends() {
			p.append(ticket{s, a.GetId()}, a)
		}
	}
}

func (p *Primary) append(t ticket, a *logv1.Append) {
	l := p.find(store.ID{Topic: a.GetTopicId(), Segment: a.GetSegment()})
	if l == nil || l.assignment.GetTopic() != a.GetTopic() { // rights are granted by name
		t.refuse(logv1.Reason_REASON_SEGMENT_CLOSED, errClosed.Message())
		return
	}
	if err := record.Batch(a.GetBatch()).Validate(); err != nil {
		t.refuse(logv1.Reason_REASON_INVALID_BATCH, err.Error())
		return
	}
	l.append(t, a)
}

// session is one client's stream.
type session struct {
	stream  logv1connect.BatchServiceAppendServerStream
	answers *segment.Outbox[logv1.AppendResponse]
	owed    atomic.Int64 // batches whose answers have not been sent
	sent    notify.Signal
}

// ticket is the duty to answer one batch, once.
type ticket struct {
	session *session
	id      uint64
}

func (t ticket) acknowledge() {
	t.session.answers.Add(func(res *logv1.AppendResponse) { res.Stored = append(res.Stored, t.id) })
}

func (t ticket) refuse(reason logv1.Reason, message string) {
	refusal := &logv1.Refusal{Id: t.id, Reason: reason, Message: message}
	t.session.answers.Add(func(res *logv1.AppendResponse) { res.Refusals = append(res.Refusals, refusal) })
}

// await returns once no more than limit answers are owed.
func (s *session) await(ctx context.Context, limit int64) error {
	for s.owed.Load() > limit {
		select {
		case <-s.sent:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *session) send(res *logv1.AppendResponse) error {
	count := len(res.GetStored()) + len(res.GetRefusals())
	if err := s.stream.Send(res); err != nil {
		return err
	}
	s.owed.Add(-int64(count))
	s.sent.Raise()
	return nil
}
