// Package notify is how goroutines wait: for something to change, and for each other to end.
// It carries no data: a waiter looks at the state again.
package notify

import (
	"context"
	"sync"
	"time"
)

// Signal wakes one goroutine. Raising it while it is raised does nothing.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Broadcast wakes all who wait. The zero value is ready, and costs nothing while nobody waits.
type Broadcast struct {
	mu   sync.Mutex
	next chan struct{}
}

// Next is closed by the next Raise. Take it before looking at the state.
func (b *Broadcast) Next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Raise never blocks.
func (b *Broadcast) Raise() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// Wait returns when wake, which may be nil, is ready or limit has passed. It reports false if
// ctx ended instead.
func Wait(ctx context.Context, wake <-chan struct{}, limit time.Duration) bool {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	select {
	case <-wake:
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
