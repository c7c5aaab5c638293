package client

import (
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
)

// appendStream carries the batches of all of a client's lanes to one primary. Once it has
// failed it stays so, and the client opens another.
type appendStream struct {
	addr    string
	wake    notify.Signal
	abandon func()

	// mu is taken after a producer's lock, never before.
	mu        sync.Mutex
	ready     []*lane // have a batch to send
	attempts  map[uint64]*attempt
	lastID    uint64
	heard     time.Time // the last answer, or when the stream last began to wait for one
	questions *rate.Limiter
	deserted  bool // since the last answer
	err       error
}

// stream returns the stream to target, which it opens if need be.
func (c *Client) stream(target rpc.Target) *appendStream {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s, ok := c.streams[target]; ok {
		return s
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	s := &appendStream{
		addr: target.Addr, wake: notify.NewSignal(), abandon: func() { cancel(errSilent) }, attempts: map[uint64]*attempt{},
		questions: rate.NewLimiter(rate.Every(stalledPause), stalledBurst),
	}
	running := c.spawn(ctx, func(ctx context.Context) {
		err := s.run(ctx, c.network, target)
		c.network.lost(target.Node)
		c.mu.Lock()
		delete(c.streams, target)
		c.mu.Unlock()
		s.fail(err)
	})
	if running {
		c.streams[target] = s
	} else {
		s.err = ErrClosed
	}
	return s
}

// run sends and receives until the stream fails, and returns why.
func (s *appendStream) run(ctx context.Context, network network, target rpc.Target) error {
	peer, err := network.client(rpc.Append, target)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	call, err := logv1connect.NewBatchServiceClient(peer).Append(ctx)
	if err != nil {
		return err
	}
	defer call.Close()
	if err := call.SendHeaders(); err != nil {
		return err
	}
	var sender sync.WaitGroup
	sender.Go(func() {
		// After io.EOF the receiver has the real error.
		if err := s.send(ctx, call); !errors.Is(err, io.EOF) {
			cancel(err)
		}
	})
	cancel(s.receive(call))
	sender.Wait()
	return context.Cause(ctx)
}

func (s *appendStream) send(ctx context.Context, call logv1connect.BatchServiceAppendClientStream) error {
	crowded := false // the last message held several records
	for {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
		if crowded { // the callers that its answer has woken get to add their next records
			runtime.Gosched()
		}
		var m message
		for l := s.next(&m); l != nil; l = s.next(&m) {
			l.take(s, &m)
		}
		if len(m.appends) > 0 {
			crowded = len(m.appends) > 1 || record.Batch(m.appends[0].GetBatch()).Count() > 1
			if err := call.Send(m.request()); err != nil {
				return err
			}
		}
	}
}

// next is the next lane to take batches from, or nil when it is time to send m.
func (s *appendStream) next(m *message) *lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ready) == 0 {
		return nil
	}
	if m.full {
		s.wake.Raise()
		return nil
	}
	l := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	return l
}

func (s *appendStream) receive(call logv1connect.BatchServiceAppendClientStream) error {
	for {
		response, err := call.Receive()
		if errors.Is(err, io.EOF) {
			return errors.New("the primary ended the stream")
		} else if err != nil {
			return err
		}
		now := time.Now()
		for _, id := range response.GetStored() {
			s.answer(id, nil, now)
		}
		for _, refusal := range response.GetRefusals() {
			s.answer(refusal.GetId(), refusal, now)
		}
	}
}

func (s *appendStream) answer(id uint64, refusal *logv1.Refusal, now time.Time) {
	s.mu.Lock()
	a := s.attempts[id]
	delete(s.attempts, id)
	s.heard, s.deserted = now, false
	s.mu.Unlock()
	if a != nil {
		a.answered(refusal, now)
	}
}

// list has the sender take l's batches. It reports false if the stream has failed.
func (s *appendStream) list(l *lane) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return false
	}
	s.ready = append(s.ready, l)
	s.wake.Raise()
	return true
}

// expect gives an attempt the id by which it will be answered. Only the sender calls it.
func (s *appendStream) expect(a *attempt) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.attempts) == 0 {
		s.heard = time.Now()
	}
	s.lastID++
	s.attempts[s.lastID] = a
	return s.lastID
}

func (s *appendStream) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// fail tells the lanes that depend on the stream, whose sender and receiver have ended.
func (s *appendStream) fail(err error) {
	s.mu.Lock()
	lanes := s.ready
	for _, a := range s.attempts {
		lanes = append(lanes, a.lane)
	}
	s.ready, s.attempts, s.err = nil, nil, err
	s.mu.Unlock()
	for _, l := range lanes {
		l.broke(s)
	}
}

// message gathers the batches that go in one request.
type message struct {
	appends  []*logv1.Append
	compress []*logv1.Append
	bytes    int
	full     bool
}

// fits reports whether a batch of this size may be added. Once one may not, the message is full.
func (m *message) fits(bytes int) bool {
	m.full = m.full || m.bytes > 0 && m.bytes+bytes > batchBytes
	return !m.full
}

func (m *message) add(a *logv1.Append, compress bool) {
	m.appends = append(m.appends, a)
	m.bytes += len(a.GetBatch()) + len(a.GetTopic())
	if compress {
		m.compress = append(m.compress, a)
	}
}

// request compresses what should be, now that no producer is locked.
func (m *message) request() *logv1.AppendRequest {
	for _, a := range m.compress {
		a.Batch = record.Batch(a.GetBatch()).Compress()
	}
	return &logv1.AppendRequest{Appends: m.appends}
}
