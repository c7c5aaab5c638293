// Package rpc carries Connect calls between processes: the HTTP/2 settings of
// both ends, a pool of clients, and the headers that name a call's target.
//
// It knows nothing of members, rings or services, and it opens sockets only
// through the Network that it is given.
package rpc

import (
	"context"
	"net"
	"net/http"
	"time"
)

const (
	// MaxMessageBytes bounds one encoded message, in either direction.
	MaxMessageBytes = 17 << 20
	// MaxConnectionStreams bounds the calls open on one connection. A client
	// that needs more opens another connection.
	MaxConnectionStreams = 256

	frameBytes        = 1 << 20
	streamWindowBytes = 4 << 20
	// Every stream can fill its own window, so a stalled one never holds up
	// its neighbours.
	connectionWindowBytes = MaxConnectionStreams * streamWindowBytes
)

// Network opens the connections of one host.
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// TCP is the operating system's network.
type TCP struct{}

// Listen listens on addr, a host and port.
func (TCP) Listen(addr string) (net.Listener, error) { return net.Listen("tcp", addr) }

// Dial connects to addr, resolving its host anew.
func (TCP) Dial(ctx context.Context, addr string) (net.Conn, error) {
	var dialer net.Dialer
	return dialer.DialContext(ctx, "tcp", addr)
}

// http2Config pings a connection that has been silent for quiet, and closes it
// when no answer comes within patience.
func http2Config(network Network, quiet, patience time.Duration) *http.HTTP2Config {
	config := &http.HTTP2Config{
		MaxConcurrentStreams:          MaxConnectionStreams,
		MaxReadFrameSize:              frameBytes,
		MaxReceiveBufferPerStream:     streamWindowBytes,
		MaxReceiveBufferPerConnection: connectionWindowBytes,
		SendPingTimeout:               quiet,
		PingTimeout:                   patience,
		// A ping cannot pass a write that is stuck on a full socket.
		WriteByteTimeout: quiet + patience,
	}
	// net/http keeps a buffer of one frame per stream, which a network that
	// hosts many clusters in one process cannot afford.
	if small, ok := network.(interface{ FrameBytes() int }); ok {
		config.MaxReadFrameSize = small.FrameBytes()
	}
	return config
}
