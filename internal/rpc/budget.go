package rpc

import (
	"context"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2/connecthttp"
	"golang.org/x/sync/semaphore"
)

// stalledAfter is how long a send may block before it can be given up for another's sake.
const stalledAfter = 250 * time.Millisecond

// SendBudget bounds the memory of responses that are being built or sent. When it runs out,
// it resets the streams whose readers have stopped, so they cannot starve the rest.
type SendBudget struct {
	bytes *semaphore.Weighted

	mu      sync.Mutex
	sending map[*Grant]time.Time
}

// NewSendBudget returns a budget, which must exceed the largest Acquire.
func NewSendBudget(bytes int64) *SendBudget {
	return &SendBudget{bytes: semaphore.NewWeighted(bytes), sending: map[*Grant]time.Time{}}
}

// Grant is a part of a budget, held for one response.
type Grant struct {
	budget *SendBudget
	bytes  int64
	stream *http.ResponseController // nil for a call within the process
}

// Acquire waits for room for a response of the call in ctx.
func (b *SendBudget) Acquire(ctx context.Context, bytes int64) (*Grant, error) {
	for !b.bytes.TryAcquire(bytes) {
		b.resetStalled()
		turn, cancel := context.WithTimeout(ctx, stalledAfter)
		err := b.bytes.Acquire(turn, bytes)
		cancel()
		if err == nil {
			break
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	grant := &Grant{budget: b, bytes: bytes}
	if _, remote := connecthttp.ServerInfoForContext(ctx); remote {
		grant.stream, _ = ctx.Value(responseKey{}).(*http.ResponseController)
	}
	return grant, nil
}

// Copied reports whether a message has been copied by the time that Send returns, so that its
// buffers can be reused. Within the process it has not.
func (g *Grant) Copied() bool { return g.stream != nil }

// Send runs send, which may fail because the stream was reset, and then releases the grant.
// A call within the process cannot be reset, so it releases first: its reader has a budget of its own.
func (g *Grant) Send(send func() error) error {
	if g.stream == nil {
		g.Release()
		return send()
	}
	defer g.Release()
	g.budget.mu.Lock()
	g.budget.sending[g] = time.Now()
	g.budget.mu.Unlock()
	return send()
}

// Release gives the bytes back. Calling it again does nothing.
func (g *Grant) Release() {
	g.budget.mu.Lock()
	delete(g.budget.sending, g)
	g.budget.mu.Unlock()
	g.budget.bytes.Release(g.bytes)
	g.bytes = 0
}

func (b *SendBudget) resetStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for g, since := range b.sending {
		if time.Since(since) >= stalledAfter {
			// The lock keeps the handler from returning meanwhile. A stream that is gone needs no reset.
			_ = g.stream.SetWriteDeadline(since)
			delete(b.sending, g)
		}
	}
}

type responseKey struct{}

// withResponse lets a SendBudget reach the response of the request.
func withResponse(w http.ResponseWriter, r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), responseKey{}, http.NewResponseController(w)))
}
