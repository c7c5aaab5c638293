package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc/duplex"
)

const (
	// MaxHeaderBytes bounds the headers of one request.
	MaxHeaderBytes = 64 << 10

	headerTimeout = 10 * time.Second
	// flushTime lets the last responses leave before their connections close.
	flushTime = 50 * time.Millisecond
	// Servers are more patient than clients: they have no call to fail over,
	// and their clients may be on slow links.
	serverPingAfter   = 5 * time.Second
	serverPingTimeout = 10 * time.Second
)

// Mux routes HTTP requests to the procedures registered on server so far, over
// the Connect, gRPC and gRPC-Web protocols, and that of package duplex.
// Any codecs take the place of the usual ones of their names.
func Mux(server *connect.Server, codecs ...connect.Codec) *http.ServeMux {
	mux := http.NewServeMux()
	connecthttp.Mount(mux, server,
		connecthttp.WithCodecs(append(codecs, newBinaryCodec(), NewJSONCodec())...),
		connecthttp.WithReadMaxBytes(MaxMessageBytes),
		// Accept gzip but never answer with it: many gRPC libraries offer it unasked.
		connecthttp.WithCompressMinBytes(math.MaxInt))
	for spec := range server.Specs() {
		standard, _ := mux.Handler(&http.Request{Method: http.MethodPost, URL: &url.URL{Path: spec.Procedure}})
		// Being more specific, this pattern goes before the one that Mount has added.
		switch pattern := "POST " + spec.Procedure; spec.StreamType {
		case connect.StreamTypeBidi:
			mux.Handle(pattern, duplex.Handler(server, spec, MaxMessageBytes, standard))
		case connect.StreamTypeServer:
			mux.Handle(pattern, gathered(standard))
		}
	}
	return mux
}

// ServerConfig configures a Server.
type ServerConfig struct {
	// Network defaults to TCP.
	Network Network
	// Addr is the host and port to listen on. Port 0 picks a free one.
	Addr string
	// TLS, when set, secures every connection.
	TLS *tls.Config
	// MaxConnections, if not 0, is the number of connections beyond which new
	// ones are surplus. See IsSurplus.
	MaxConnections int
	// Logger receives failed handshakes and handler panics. It may be nil.
	Logger *slog.Logger
}

// Server serves HTTP/1.1 and HTTP/2 on one port.
type Server struct {
	listener net.Listener
	http     *http.Server
	cancel   context.CancelFunc // ends the requests whose connections net/http has handed over

	active atomic.Int64 // requests being handled

	mu       sync.RWMutex
	closed   bool
	handlers sync.WaitGroup // added to only while closed is false
}

// Listen takes the port. Connections wait until Serve is called.
func Listen(cfg ServerConfig) (*Server, error) {
	if cfg.Network == nil {
		cfg.Network = TCP{}
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	listener, err := cfg.Network.Listen(cfg.Addr)
	if err != nil {
		return nil, err
	}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(cfg.TLS != nil)
	protocols.SetUnencryptedHTTP2(cfg.TLS == nil)
	counted := &countingListener{Listener: listener, limit: int64(cfg.MaxConnections), secured: cfg.TLS != nil}
	base, cancel := context.WithCancel(context.Background())
	return &Server{listener: counted, cancel: cancel, http: &http.Server{
		BaseContext:       func(net.Listener) context.Context { return base },
		ConnContext:       counted.mark,
		TLSConfig:         cfg.TLS.Clone(),
		Protocols:         &protocols,
		HTTP2:             http2Config(cfg.Network, serverPingAfter, serverPingTimeout),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       2 * idleTimeout,
		MaxHeaderBytes:    MaxHeaderBytes,
		ErrorLog:          log.New(httpLog{cfg.Logger}, "", 0),
	}}, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Serve answers requests with handler. It returns nil after Shutdown or Close.
func (s *Server) Serve(handler http.Handler) error {
	s.http.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if !s.enter() {
			panic(http.ErrAbortHandler)
		}
		defer s.handlers.Done()
		s.active.Add(1)
		defer s.active.Add(-1)
		handler.ServeHTTP(w, withResponse(w, req))
	})
	var err error
	if s.http.TLSConfig != nil {
		err = s.http.ServeTLS(s.listener, "", "")
	} else {
		err = s.http.Serve(s.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (s *Server) enter() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.closed {
		s.handlers.Add(1)
	}
	return !s.closed
}

// Shutdown stops accepting calls, lets those under way finish until ctx ends,
// and then closes the server.
func (s *Server) Shutdown(ctx context.Context) {
	ctx, drained := context.WithCancel(ctx)
	defer drained()
	// net/http would give every idle HTTP/2 connection a second to close itself.
	go func() {
		defer drained()
		for idle := false; notify.Wait(ctx, nil, flushTime) && (!idle || s.active.Load() > 0); {
			idle = s.active.Load() == 0
		}
	}()
	_ = s.http.Shutdown(ctx) // whatever outlasts ctx is cut off next
	s.Close()
}

// Close drops the port and every connection, which cancels the handlers, and
// waits for them to return.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.http.Close()
	s.cancel()
	s.listener.Close() // in case Serve was never called
	s.handlers.Wait()
}
