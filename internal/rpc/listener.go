package rpc

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// MaxSurplusConnections bounds the connections that are accepted beyond a
// server's limit. Any more are closed unanswered.
const MaxSurplusConnections = 1024

type surplusKey struct{}

// IsSurplus reports whether a request came on a connection that was accepted
// beyond the server's limit. Accepting it lets the handler say why it refuses,
// and still serve the cluster's own nodes.
func IsSurplus(ctx context.Context) bool { return ctx.Value(surplusKey{}) != nil }

type countingListener struct {
	net.Listener
	limit   int64 // 0 is no limit
	secured bool
	open    atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if l.limit > 0 && l.open.Load() >= l.limit+MaxSurplusConnections {
			conn.Close()
			continue
		}
		l.open.Add(1)
		if l.secured {
			conn = newRecordRuns(conn)
		}
		return &closeHook{Conn: newReadAhead(conn), closed: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
	}
}

// mark is called for each connection before the next is accepted.
func (l *countingListener) mark(ctx context.Context, _ net.Conn) context.Context {
	if l.limit > 0 && l.open.Load() > l.limit {
		return context.WithValue(ctx, surplusKey{}, true)
	}
	return ctx
}

// closeHook is a connection that says when it is closed.
type closeHook struct {
	net.Conn
	closed func()
}

func (c *closeHook) Close() error {
	c.closed()
	return c.Conn.Close()
}
