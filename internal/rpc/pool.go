package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"connectrpc.com/connect/v2/connectinprocess"

	"github.com/braid/braid/internal/rpc/duplex"
)

const (
	idleTimeout = 90 * time.Second
	// Probes visit every member in turn, and must not hold a connection to each.
	gossipIdleTimeout = 6 * time.Second
	// A black-holed connection is dropped after the sum of these two.
	clientPingAfter   = 2 * time.Second
	clientPingTimeout = 3 * time.Second
)

// PoolConfig configures a Pool. The zero value dials plain TCP.
type PoolConfig struct {
	// Network defaults to TCP.
	Network Network
	// TLS, when set, secures every connection.
	TLS *tls.Config
	// Token, when set, is sent as a bearer token with every call.
	Token string
	// Self is this process's node id and Server its handlers. Calls to Self go
	// straight to Server. Both are empty in a client that is not a node.
	Self   string
	Server *connect.Server
	// Cluster returns the cluster id to name in calls, or "" while it is unknown.
	Cluster func() string
	// Interceptors wrap every call, the first one outermost.
	Interceptors []connect.ClientInterceptor
}

// Pool hands out Connect clients that share one HTTP/2 connection per class
// and address. It is safe for concurrent use.
type Pool struct {
	cfg        PoolConfig
	scheme     string
	local      *connect.Client
	localRead  *connect.Client // spares batches a copy
	transports [classes]*http.Transport
	timeouts   timeouts

	closed context.Context // done once Close is called
	close  context.CancelFunc

	mu      sync.RWMutex
	clients map[route]*connect.Client
}

type route struct {
	class  Class
	target Target
}

// NewPool returns a pool that connects on first use.
func NewPool(cfg PoolConfig) *Pool {
	if cfg.Network == nil {
		cfg.Network = TCP{}
	}
	if cfg.Cluster == nil {
		cfg.Cluster = func() string { return "" }
	}
	p := &Pool{cfg: cfg, scheme: "http", clients: map[route]*connect.Client{}}
	p.closed, p.close = context.WithCancel(context.Background())
	if cfg.Server != nil {
		p.local = connect.NewClient(local{connectinprocess.New(cfg.Server)}, cfg.Interceptors...)
		p.localRead = connect.NewClient(local{connectinprocess.New(cfg.Server, connectinprocess.WithCopyFunc(handOver))}, cfg.Interceptors...)
	}
	var protocols http.Protocols
	if cfg.TLS != nil {
		p.scheme = "https"
		protocols.SetHTTP2(true)
	} else {
		protocols.SetUnencryptedHTTP2(true)
	}
	for class := range p.transports {
		p.transports[class] = &http.Transport{
			DialContext:        p.dial,
			DialTLSContext:     p.dial,
			Protocols:          &protocols,
			HTTP2:              http2Config(cfg.Network, clientPingAfter, clientPingTimeout),
			IdleConnTimeout:    idleTimeout,
			DisableCompression: true,
			// With HTTP/2 this means one dial at a time: a connection stops
			// counting once it is full, and so gets a sibling.
			MaxConnsPerHost: 1,
		}
	}
	p.transports[Gossip].IdleConnTimeout = gossipIdleTimeout
	return p
}

// Client returns the client for calls of one class to target.
func (p *Pool) Client(class Class, target Target) *connect.Client {
	if p.local != nil && target.Node != "" && target.Node == p.cfg.Self {
		if class == Read {
			return p.localRead
		}
		return p.local
	}
	key := route{class, target}
	p.mu.RLock()
	client, ok := p.clients[key]
	p.mu.RUnlock()
	if ok {
		return client
	}
	client = connect.NewClient(p.transport(key), p.cfg.Interceptors...)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients[key] = client
	return client
}

func (p *Pool) transport(r route) connect.Transport {
	standard := connecthttp.NewTransport(caller{p, r}, p.scheme+"://"+r.target.Addr,
		connecthttp.WithCodecs(newBinaryCodec()),
		connecthttp.WithCompressors(),
		connecthttp.WithReadMaxBytes(MaxMessageBytes),
		connecthttp.WithSendMaxBytes(MaxMessageBytes))
	// What stands between a caller and a node that it reaches by way of another may not pass an upgrade.
	if r.class != Append && r.class != Replicate || r.target.Via {
		return standard
	}
	return duplex.Transport{
		Addr: r.target.Addr, MaxBytes: MaxMessageBytes, Others: standard,
		Dial:  func(ctx context.Context) (net.Conn, error) { return p.dialFor(ctx, "http/1.1", r.target.Addr) },
		Stamp: func(header http.Header) { p.stamp(header, r.target) },
	}
}

func (p *Pool) stamp(header http.Header, target Target) {
	target.stamp(header, p.cfg.Cluster())
	if p.cfg.Token != "" {
		header.Set("Authorization", "Bearer "+p.cfg.Token)
	}
}

// Local returns the client of this process's own handlers, or nil when the
// pool has no Server.
func (p *Pool) Local() *connect.Client { return p.local }

// RoundTrip sends an HTTP request, which the caller gives up, to target as the
// pool's clients would. It is how a process forwards a call without decoding it.
func (p *Pool) RoundTrip(class Class, target Target, req *http.Request) (*http.Response, error) {
	if p.closed.Err() != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, &DialError{target.Addr, errors.New("the client is closed")}
	}
	req.URL.Scheme, req.URL.Host, req.Host = p.scheme, target.Addr, target.Addr
	p.stamp(req.Header, target)
	return p.transports[class].RoundTrip(p.timeouts.begin(req))
}

// Close drops every connection. Calls over the network fail from then on.
func (p *Pool) Close() {
	p.close()
	for _, transport := range p.transports {
		transport.CloseIdleConnections()
	}
}

// local marks the calls that never leave the process.
type local struct{ connect.Transport }

type localKey struct{}

func (l local) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	return l.Transport.NewClientStream(context.WithValue(ctx, localKey{}, true), spec)
}

// IsLocal reports whether a handler's call came from a Pool of its own process.
// No call that crossed a network can seem to have, whatever carried it.
func IsLocal(ctx context.Context) bool { return ctx.Value(localKey{}) != nil }

// caller is the HTTP client of one route.
type caller struct {
	pool *Pool
	route
}

func (c caller) Do(req *http.Request) (*http.Response, error) {
	if req.ContentLength >= 0 {
		return c.pool.RoundTrip(c.class, c.target, req)
	}
	// While net/http waits for the next message of a request stream it does
	// not watch the context, so a cancelled Receive would block. Closing the
	// body wakes it.
	body := req.Body
	stop := context.AfterFunc(req.Context(), func() { body.Close() })
	req.Body = streamBody{body, stop}
	return c.pool.RoundTrip(c.class, c.target, req)
}

// streamBody stops watching its call's context once net/http is done with it.
type streamBody struct {
	io.ReadCloser
	stop func() bool
}

func (b streamBody) Close() error {
	b.stop()
	return b.ReadCloser.Close()
}
