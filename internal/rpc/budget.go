package rpc

import (
	"context"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2/connecthttp"
	"golang.org/x/sync/semaphore"
)

const (
	// stalledAfter is how long a send may block before it is given up for another's sake, when no send is ending.
	stalledAfter = 500 * time.Millisecond
	// slowAfter applies while some are. The node or its readers are then only busy.
	slowAfter = 5 * time.Second
)

// SendBudget bounds the memory of responses that are being built or sent. When it runs out,
// it resets the streams whose readers have stopped, so they cannot starve the rest.
type SendBudget struct {
	bytes *semaphore.Weighted

	mu      sync.Mutex
	sending map[*Grant]time.Time
	sent    time.Time   // when a send last ended by itself
	waiting int         // calls of Acquire
	watch   *time.Timer // runs while any wait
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

// Acquire waits for room for a response of the call in ctx. A call that has been ended gets none:
// sending does not look at ctx, so a stream that never waits would outlive its revoked token.
func (b *SendBudget) Acquire(ctx context.Context, bytes int64) (*Grant, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if !b.bytes.TryAcquire(bytes) {
		b.countWaiting(1)
		defer b.countWaiting(-1)
		if err := b.bytes.Acquire(ctx, bytes); err != nil {
			return nil, err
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

// Shrink gives back all but that many bytes.
func (g *Grant) Shrink(bytes int64) {
	kept := min(bytes, g.bytes)
	g.budget.bytes.Release(g.bytes - kept)
	g.bytes = kept
}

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
	if _, ok := g.budget.sending[g]; ok {
		g.budget.sent = time.Now()
		delete(g.budget.sending, g)
	}
	g.budget.mu.Unlock()
	g.Shrink(0)
}

func (b *SendBudget) countWaiting(change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting += change; b.watch == nil {
		b.watch = time.AfterFunc(0, b.resetStalled)
	}
}

func (b *SendBudget) resetStalled() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == 0 {
		b.watch = nil
		return
	}
	b.watch.Reset(stalledAfter / 10)
	patience := stalledAfter
	if time.Since(b.sent) < stalledAfter {
		patience = slowAfter
	}
	for g, since := range b.sending {
		if time.Since(since) >= patience {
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
