package transport

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

const (
	firstRedial = 5 * time.Millisecond
	lastRedial  = 250 * time.Millisecond
)

var errRewound = errors.New("the peer has seen this node's raft store further on")

// connect makes sure that a stream to the peer is kept open. The caller holds mu.
func (t *Transport) connect(l *link) {
	if l.connected || t.running == nil {
		return
	}
	ctx, cancel := context.WithCancel(t.running)
	l.connected, l.disconnect = true, cancel
	t.tasks.Go(func() { t.keepOpen(ctx, l) })
}

func (t *Transport) keepOpen(ctx context.Context, l *link) {
	pause := backoff.ExponentialBackOff{InitialInterval: firstRedial, MaxInterval: lastRedial, Multiplier: 2}
	for ctx.Err() == nil {
		err := t.stream(ctx, l)
		if errors.Is(err, errRewound) {
			t.cfg.Rewound(l.node)
			return
		}
		t.mu.Lock()
		wasOpen := l.open
		l.open, l.queue, l.queued = false, nil, 0
		t.judge(l)
		t.mu.Unlock()
		if wasOpen {
			t.cfg.Logger.Debug("raft stream ended", "peer", l.node, "error", err)
			pause.Reset()
		}
		select {
		case <-time.After(pause.NextBackOff()):
		case <-l.redial:
			pause.Reset()
		case <-ctx.Done():
		}
	}
}

// stream opens one stream, and sends frames on it until it breaks.
func (t *Transport) stream(ctx context.Context, l *link) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t.mu.Lock()
	l.hangUp = func() { cancel(nil) }
	t.mu.Unlock()

	client, err := t.cfg.Dial(rpc.Raft, l.node)
	if err != nil {
		return err
	}
	stream, err := replicationv1connect.NewPeerRaftServiceClient(client).Deliver(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	greeting := &replicationv1.RaftGreeting{Node: t.cfg.Node, Start: t.cfg.Start}
	if err := stream.Send(&replicationv1.DeliverRequest{Greeting: greeting}); err != nil {
		return err
	}
	answer, err := stream.Receive()
	if err != nil {
		return err
	}
	if answer.GetRewound() {
		return errRewound
	}
	t.tasks.Go(func() {
		_, err := stream.Receive() // returns as soon as the connection closes
		cancel(err)
	})

	t.mu.Lock()
	l.open, l.down = true, 0
	t.judge(l)
	t.mu.Unlock()
	for {
		frame := t.nextFrame(l)
		// A queue that overflowed has a gap, and what follows it must not go out on this stream.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := stream.Send(frame); err != nil {
			return err
		}
		select {
		case <-l.wake:
		case <-ctx.Done():
		}
	}
}

func (t *Transport) nextFrame(l *link) *replicationv1.DeliverRequest {
	t.mu.Lock()
	defer t.mu.Unlock()
	return &replicationv1.DeliverRequest{
		Round:     t.round,
		Hearing:   l.hearing(),
		Unfit:     t.unfit,
		Watching:  l.watchers > 0,
		Envelopes: l.dequeue(),
	}
}
