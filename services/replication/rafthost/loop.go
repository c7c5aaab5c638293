package rafthost

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/braid/braid/internal/notify"
)

const (
	// maxEvents bounds the events that wait for the loop, and so those of one turn.
	maxEvents = 256
	// tickEvery paces the host's own checks, on which no group's progress normally depends.
	tickEvery = 500 * time.Millisecond
	pollEvery = 5 * time.Millisecond
)

// loop takes turns until the host stops. A turn runs the events that have gathered and then acts
// on their sum, so that under load many share one message and one write.
func (h *Host) loop() {
	defer func() {
		// Raft panics when one of its invariants breaks. That stops this node and no other.
		if cause := recover(); cause != nil {
			h.stop(fmt.Errorf("raft failed: %v\n%s", cause, debug.Stack()))
		}
	}()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for h.life.Err() == nil {
		h.settle()
		select {
		case event := <-h.events:
			event()
			for range len(h.events) {
				(<-h.events)()
			}
		case <-h.transport.Changed():
			h.followPeers()
		case <-ticker.C:
			h.watchDisk()
			h.audit()
		case <-h.life.Done():
		}
	}
}

// settle ends a turn.
func (h *Host) settle() {
	for _, r := range h.touched {
		r.advance() // touches no replica but its own
		r.touched = false
	}
	clear(h.touched)
	h.touched = h.touched[:0]
	for node, envelopes := range h.outbox {
		h.transport.Send(node, envelopes)
	}
	clear(h.outbox)
	h.startRound()
}

// post has the loop run event, unless the host stops first. The loop itself must not call it.
func (h *Host) post(event func()) { _ = h.offer(h.life, event) }

// offer is post with a deadline. After an error the event will not run.
func (h *Host) offer(ctx context.Context, event func()) error {
	select {
	case h.events <- event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-h.life.Done():
		return errStopped
	}
}

// after posts event once d has passed.
func (h *Host) after(d time.Duration, event func()) *time.Timer {
	return time.AfterFunc(d, func() { h.post(event) })
}

// call runs f in the loop and returns its error. After any other error f may yet run, so the
// caller must not read what f writes.
func (h *Host) call(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	if err := h.offer(ctx, func() { result <- f() }); err != nil {
		return err
	}
	return h.await(ctx, result)
}

func (h *Host) await(ctx context.Context, result <-chan error) error {
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-h.life.Done():
		return errStopped
	}
}

// poll calls step in the loop until it is done or fails.
func (h *Host) poll(ctx context.Context, step func() (done bool, err error)) error {
	for {
		var done bool
		err := h.call(ctx, func() (err error) {
			done, err = step()
			return err
		})
		if err != nil || done {
			return err
		}
		notify.Wait(ctx, nil, pollEvery)
	}
}
