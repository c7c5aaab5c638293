package sim

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/braid/braid/internal/rpc/memnet"
)

// sockets is one process's view of the network. Like a kernel, it closes all that the process
// has open at the instant of its death, so that a successor can start at once.
type sockets struct {
	memnet.Host

	mu     sync.Mutex
	open   []io.Closer
	closed bool
}

func (s *sockets) Listen(addr string) (net.Listener, error) {
	l, err := s.own(func() (net.Listener, error) { return s.Host.Listen(addr) })
	return listener{l, s}, err
}

func (s *sockets) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return s.own(func() (net.Conn, error) { return s.Host.Dial(ctx, addr) })
}

type listener struct {
	net.Listener
	sockets *sockets
}

func (l listener) Accept() (net.Conn, error) { return l.sockets.own(l.Listener.Accept) }

// own opens a socket for a process that is alive.
func (s *sockets) own[S io.Closer](open func() (S, error)) (S, error) {
	var none S
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return none, net.ErrClosed
	}
	socket, err := open()
	if err != nil {
		return none, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		socket.Close()
		return none, net.ErrClosed
	}
	s.open = append(s.open, socket)
	return socket, nil
}

func (s *sockets) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.open {
		socket.Close()
	}
	s.open, s.closed = nil, true
}
