// Package memnet is an in-memory network with faults, for running a whole
// cluster inside a testing/synctest bubble.
//
// It behaves like TCP: bytes arrive in order or the connection breaks. It
// starts no goroutine, and a write never blocks, because net/http writes while
// holding a mutex and a goroutine that waits on a mutex stops the fake clock.
package memnet

import (
	"context"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/braid/braid/internal/notify"
)

// Network connects hosts by name. Create it inside the bubble that uses it.
type Network struct {
	mu        sync.Mutex // guards everything in the package
	listeners map[string]*listener
	conns     map[*conn]struct{}
	cuts      map[link]bool
	isolated  map[string]bool
	delays    map[link]time.Duration
	changed   notify.Broadcast // when a fault starts or ends
	lastPort  int
}

// link is one direction between two hosts.
type link struct{ from, to string }

// New returns a network with no faults.
func New() *Network {
	return &Network{
		listeners: map[string]*listener{},
		conns:     map[*conn]struct{}{},
		cuts:      map[link]bool{},
		isolated:  map[string]bool{},
		delays:    map[link]time.Duration{},
		lastPort:  32767,
	}
}

// Cut silently stops everything that travels from one host to another, in that
// direction only. Dials in either direction hang. What was held back arrives
// after Mend or Heal, as if retransmitted.
func (n *Network) Cut(from, to string) { n.change(func() { n.cuts[link{from, to}] = true }) }

// Mend undoes Cut.
func (n *Network) Mend(from, to string) { n.change(func() { delete(n.cuts, link{from, to}) }) }

// Isolate makes host a black hole: it is cut from all others, both ways.
func (n *Network) Isolate(host string) { n.change(func() { n.isolated[host] = true }) }

// Rejoin undoes Isolate.
func (n *Network) Rejoin(host string) { n.change(func() { delete(n.isolated, host) }) }

// Delay makes what is sent from one host to another from now on take d.
func (n *Network) Delay(from, to string, d time.Duration) {
	n.change(func() { n.delays[link{from, to}] = d })
}

// Heal ends every cut, isolation and delay.
func (n *Network) Heal() {
	n.change(func() {
		clear(n.cuts)
		clear(n.isolated)
		clear(n.delays)
	})
}

// Reset breaks the connections between two hosts at both ends at once. Bytes
// on their way are lost.
func (n *Network) Reset(a, b string) {
	n.change(func() {
		for c := range n.conns {
			if c.out == (link{a, b}) || c.out == (link{b, a}) {
				c.reset, c.inbox = true, nil
			}
		}
	})
}

func (n *Network) change(apply func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	apply()
	n.changed.Raise()
}

func (n *Network) blocked(l link) bool {
	return n.cuts[l] || l.from != l.to && (n.isolated[l.from] || n.isolated[l.to])
}

func (n *Network) freeAddr(host string) addr {
	n.lastPort++
	return addr(net.JoinHostPort(host, strconv.Itoa(n.lastPort)))
}

// Host is one host's view of the network. It implements rpc.Network.
type Host struct {
	network *Network
	name    string
}

// Host returns the view of the host called name, whose addresses are name:port.
func (n *Network) Host(name string) Host { return Host{n, name} }

// FrameBytes asks package rpc for the smallest HTTP/2 frames, and so buffers.
func (Host) FrameBytes() int { return 16 << 10 }

// Listen listens on address's port of this host. Port 0 picks a free one.
func (h Host) Listen(address string) (net.Listener, error) {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	local := addr(net.JoinHostPort(h.name, port))
	if port == "0" {
		local = n.freeAddr(h.name)
	}
	if n.listeners[local.String()] != nil {
		return nil, opError("listen", local, syscall.EADDRINUSE)
	}
	l := &listener{network: n, addr: local, wake: notify.NewSignal()}
	n.listeners[local.String()] = l
	return l, nil
}

// Dial connects to address. It is refused if nothing listens there, and waits
// while either direction is cut.
func (h Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	remote, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	n, out, back := h.network, link{h.name, remote}, link{remote, h.name}
	n.mu.Lock()
	for n.blocked(out) || n.blocked(back) {
		changed := n.changed.Next()
		n.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, opError("dial", addr(address), ctx.Err())
		}
		n.mu.Lock()
	}
	defer n.mu.Unlock()
	l := n.listeners[address]
	if l == nil {
		return nil, opError("dial", addr(address), syscall.ECONNREFUSED)
	}
	client, server := n.newConn(out, n.freeAddr(h.name)), n.newConn(back, l.addr)
	client.peer, server.peer = server, client
	l.backlog = append(l.backlog, server)
	l.wake.Raise()
	return client, nil
}

type listener struct {
	network *Network
	addr    addr
	backlog []*conn
	closed  bool
	wake    notify.Signal
}

func (l *listener) Accept() (net.Conn, error) {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for !l.closed && len(l.backlog) == 0 {
		l.network.mu.Unlock()
		<-l.wake
		l.network.mu.Lock()
	}
	if l.closed {
		return nil, opError("accept", l.addr, net.ErrClosed)
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	delete(l.network.listeners, l.addr.String())
	for _, c := range l.backlog {
		c.closeLocked()
	}
	l.wake.Raise()
	return nil
}

func (l *listener) Addr() net.Addr { return l.addr }

type addr string

func (addr) Network() string  { return "memnet" }
func (a addr) String() string { return string(a) }

func opError(op string, a addr, err error) error {
	return &net.OpError{Op: op, Net: a.Network(), Addr: a, Err: err}
}
