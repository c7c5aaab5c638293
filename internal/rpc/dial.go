package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const dialTimeout = 2 * time.Second

// errNoAnswer wraps no context error, because its caller's own deadline has not passed.
var errNoAnswer = fmt.Errorf("no answer within %s", dialTimeout)

// dial opens an HTTP/2 connection. Calls to one address queue for it, and if
// it times out they all fail with it, instead of each taking its turn.
func (p *Pool) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	if p.timeouts.sinceCallBegan(ctx, addr) {
		return nil, &DialError{addr, errNoAnswer}
	}
	conn, err := p.dialFor(ctx, "h2", addr)
	if errors.Is(err, errNoAnswer) {
		p.timeouts.add(addr)
	}
	return conn, err
}

// dialFor opens a connection for one version of HTTP, named as in TLS.
func (p *Pool) dialFor(ctx context.Context, protocol, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(p.closed, cancel)()

	conn, err := p.connect(ctx, protocol, addr)
	if errors.Is(err, context.DeadlineExceeded) {
		err = errNoAnswer
	}
	if err != nil {
		return nil, &DialError{addr, err}
	}
	return conn, nil
}

func (p *Pool) connect(ctx context.Context, protocol, addr string) (net.Conn, error) {
	raw, err := p.cfg.Network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(p.closed, func() { raw.Close() })
	conn := &closeHook{Conn: raw, closed: func() { stop() }}
	if protocol == "h2" {
		behind := newWriteBehind(conn.Conn)
		defer func() { behind.started = true }()
		conn.Conn = behind
	}
	if p.cfg.TLS == nil {
		return conn, nil
	}
	config := p.cfg.TLS.Clone()
	config.NextProtos = []string{protocol}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr) // it has just been dialled
	}
	secured := tls.Client(newRecordRuns(conn), config)
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// timeouts numbers the dials that have timed out, to tell which came after a
// call began.
type timeouts struct {
	count  atomic.Uint64
	latest sync.Map // by address, the number of its last
}

type timeoutsKey struct{}

// begin notes in a request how many there have been. Its dial sees that note.
func (t *timeouts) begin(req *http.Request) *http.Request {
	if count := t.count.Load(); count > 0 {
		return req.WithContext(context.WithValue(req.Context(), timeoutsKey{}, count))
	}
	return req
}

func (t *timeouts) add(addr string) { t.latest.Store(addr, t.count.Add(1)) }

func (t *timeouts) sinceCallBegan(ctx context.Context, addr string) bool {
	before, _ := ctx.Value(timeoutsKey{}).(uint64) // absent while there were none
	latest, ok := t.latest.Load(addr)
	return ok && latest.(uint64) > before
}
