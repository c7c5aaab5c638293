package node

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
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
	if l.calls.Add(1) > int64(l.maxCalls) {
		l.calls.Add(-1)
		return nil, l.refuse("this node has its limit of %d open calls and streams; close some, use another node, or raise --max-calls", l.maxCalls)
	}
	var reserved int64
	if spec.StreamType == connect.StreamTypeUnary {
		if reserved, err = l.reserve(w, req); err != nil {
			l.calls.Add(-1)
			return nil, err
		}
	}
	return func() {
		if reserved > 0 {
			l.bytes.Release(reserved)
		}
		l.calls.Add(-1)
	}, nil
}

// reserve takes a large request's bytes from the budget before they are read.
func (l *limits) reserve(w http.ResponseWriter, req *http.Request) (int64, error) {
	size := declaredSize(req)
	switch {
	case size <= largeRequestBytes:
		return 0, nil
	case size > rpc.MaxMessageBytes:
		return 0, l.refuse("the request has %d bytes, and the limit is %d; send fewer or smaller records in one call", size, rpc.MaxMessageBytes)
	}
	ctx, cancel := context.WithTimeout(req.Context(), budgetWait)
	defer cancel()
	if l.bytes.Acquire(ctx, size) != nil {
		return 0, l.refuse("this node is busy with other large requests, and did nothing; try again, or use another node")
	}
	// Both of net/http's protocols support deadlines.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(uploadTimeout))
	return size, nil
}

// declaredSize returns the size that a unary request announces, or -1. gRPC
// does so in the first five bytes of the body, which stay to be read again.
func declaredSize(req *http.Request) int64 {
	if req.ContentLength >= 0 || !strings.HasPrefix(req.Header.Get("Content-Type"), "application/grpc") {
		return req.ContentLength
	}
	prefix := make([]byte, 5)
	n, err := io.ReadFull(req.Body, prefix)
	req.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(prefix[:n]), req.Body), req.Body}
	if err != nil {
		return -1 // the handler meets the same end
	}
	return int64(binary.BigEndian.Uint32(prefix[1:]))
}

func (l *limits) refuse(format string, args ...any) error {
	l.refusals.Add(1)
	return connect.Errorf(connect.CodeResourceExhausted, format, args...)
}
