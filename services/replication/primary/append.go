package primary

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store"
)

// maxUnanswered is how many batches a stream may be owed answers for before it is read no further.
const maxUnanswered = 1 << 14

// Append serves one client's stream of batches.
func (p *Primary) Append(ctx context.Context, stream logv1connect.BatchServiceAppendServerStream) error {
	s := &session{ready: notify.NewSignal(), sent: notify.NewSignal()}
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	sender.Go(func() {
		defer cancel()
		s.send(ctx, stream)
	})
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
		s.owe(len(req.GetAppends()))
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

// session gathers the answers to one stream. Whatever gathers during a send goes in the next.
type session struct {
	ready, sent notify.Signal

	mu      sync.Mutex
	answers *logv1.AppendResponse
	owed    int // batches whose answers have not been sent
}

// ticket is the duty to answer one batch, once.
type ticket struct {
	session *session
	id      uint64
}

func (t ticket) acknowledge() {
	t.session.answer(func(res *logv1.AppendResponse) { res.Stored = append(res.Stored, t.id) })
}

func (t ticket) refuse(reason logv1.Reason, message string) {
	refusal := &logv1.Refusal{Id: t.id, Reason: reason, Message: message}
	t.session.answer(func(res *logv1.AppendResponse) { res.Refusals = append(res.Refusals, refusal) })
}

func (s *session) answer(add func(*logv1.AppendResponse)) {
	s.mu.Lock()
	if s.answers == nil {
		s.answers = &logv1.AppendResponse{}
	}
	add(s.answers)
	s.mu.Unlock()
	s.ready.Raise()
}

func (s *session) owe(answers int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.owed += answers
	return s.owed
}

// await returns once no more than limit answers are owed.
func (s *session) await(ctx context.Context, limit int) error {
	for s.owe(0) > limit {
		select {
		case <-s.sent:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *session) send(ctx context.Context, stream logv1connect.BatchServiceAppendServerStream) {
	for {
		select {
		case <-s.ready:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		res := s.answers
		s.answers = nil
		s.mu.Unlock()
		if res == nil {
			continue
		}
		count := len(res.GetStored()) + len(res.GetRefusals())
		if stream.Send(res) != nil {
			return
		}
		s.owe(-count)
		s.sent.Raise()
	}
}
