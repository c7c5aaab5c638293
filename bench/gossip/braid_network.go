package main

import (
	"context"
	"net"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
)

// link carries unary calls as two messages, either of which can be lost for good. That is harsher
// than TCP, which would only delay them.
type link struct {
	*world
	from, to string
	server   connect.Transport
}

func (l link) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	stream, err := l.server.NewClientStream(ctx, spec)
	return &call{ClientStream: stream, link: l, ctx: ctx}, err
}

type call struct {
	connect.ClientStream
	link link
	ctx  context.Context
}

func (c *call) Send(req any) error {
	if err := c.travel(c.link.from, c.link.to, req); err != nil {
		return err
	}
	return c.ClientStream.Send(req)
}

func (c *call) Receive(res any) error {
	if err := c.ClientStream.Receive(res); err != nil {
		return err
	}
	return c.travel(c.link.to, c.link.from, res)
}

func (c *call) travel(from, to string, message any) error {
	if c.link.send(from, to, proto.Size(message.(proto.Message))) {
		time.Sleep(latency)
	} else {
		<-c.ctx.Done()
	}
	return c.ctx.Err()
}

// wireRate moves the agents onto the product's HTTP/2 client and server for a while, and returns what
// an idle one writes to its connections in a second: payload, headers, handshakes and keep-alives.
func (a *agents) wireRate() float64 {
	network := memnet.New()
	var serving sync.WaitGroup
	defer serving.Wait()
	for _, name := range a.running {
		server, err := rpc.Listen(rpc.ServerConfig{Network: meteredHost{network.Host(name), a.world}, Addr: name + port})
		a.check(err)
		defer server.Close()
		serving.Go(func() {
			if err := server.Serve(rpc.Mux(a.agent(name).server)); err != nil {
				a.Error(err)
			}
		})
	}
	for _, name := range a.running {
		pool := rpc.NewPool(rpc.PoolConfig{Network: meteredHost{network.Host(name), a.world}, Cluster: a.ring.ClusterID})
		defer pool.Close()
		a.agent(name).pool.Store(pool)
	}

	time.Sleep(10 * time.Second) // until connections close as fast as they open
	rate := a.rate(10 * time.Second)
	for _, name := range a.running {
		a.agent(name).pool.Store(nil)
	}
	time.Sleep(time.Second) // calls under way finish
	return rate
}

// meteredHost counts both directions of the connections that it dials.
type meteredHost struct {
	memnet.Host
	world *world
}

func (h meteredHost) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := h.Host.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, h.world}, nil
}

type meteredConn struct {
	net.Conn
	world *world
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.world.sent.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.world.sent.Add(int64(n))
	return n, err
}
