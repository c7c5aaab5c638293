package node

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/internal/rpc"
)

const (
	// Requests that declare more than largeRequestBytes share requestBudgetBytes,
	// and wait their turn for up to budgetWait.
	largeRequestBytes  = 64 << 10
	requestBudgetBytes = 64 << 20
	budgetWait         = 10 * time.Second
	// uploadTimeout keeps a stalled upload from holding its share for ever.
	uploadTimeout = time.Minute
)

// limits bounds what clients may hold of a node. Peers are exempt, so that
// clients cannot crowd out replication.
type limits struct {
	maxConnections, maxCalls int

	calls    atomic.Int64
	refusals atomic.Int64
	bytes    *semaphore.Weighted
}

func newLimits(cfg Config) *limits {
	return &limits{maxConnections: cfg.MaxConnections, maxCalls: cfg.MaxCalls, bytes: semaphore.NewWeighted(requestBudgetBytes)}
}

// admit counts a client's request in, until release is called.
func (l *limits) admit(w http.ResponseWriter, req *http.Request, spec connect.Spec) (release func(), err error) {
	if rpc.IsSurplus(req.Context()) {
		w.Header().Set("Connection", "close")
		return nil, l.refuse("this node has its limit of %d connections; share connections, use another node, or raise --max-connections", l.maxConnections)
	}
	var size int64
	if spec.StreamType == connect.StreamTypeUnary && req.ContentLength > largeRequestBytes {
		size = req.ContentLength
	}
	if size > rpc.MaxMessageBytes {
		return nil, l.refuse("the request has %d bytes, and the limit is %d; send fewer or smaller records in one call", size, rpc.MaxMessageBytes)
	}
	if l.calls.Add(1) > int64(l.maxCalls) {
		l.calls.Add(-1)
		return nil, l.refuse("this node has its limit of %d open calls and streams; close some, use another node, or raise --max-calls", l.maxCalls)
	}
	if size == 0 {
		return func() { l.calls.Add(-1) }, nil
	}

	ctx, cancel := context.WithTimeout(req.Context(), budgetWait)
	defer cancel()
	if l.bytes.Acquire(ctx, size) != nil {
		l.calls.Add(-1)
		return nil, l.refuse("this node is busy with other large requests, and did nothing; try again, or use another node")
	}
	// Both of net/http's protocols support deadlines.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTimeout))
	return func() {
		l.bytes.Release(size)
		l.calls.Add(-1)
	}, nil
}

func (l *limits) refuse(format string, args ...any) error {
	l.refusals.Add(1)
	return connect.Errorf(connect.CodeResourceExhausted, format, args...)
}
