package rpc

import (
	"bufio"
	"net"
	"runtime"
	"sync"
)

// coalesceBytes bounds what one system call gathers. More goes by itself, and is not copied.
const coalesceBytes = 16 << 10

// readAhead spares net/http, which reads a frame's header and its payload apart, all but one
// system call for the small frames that have arrived together.
type readAhead struct {
	net.Conn
	in *bufio.Reader
}

func newReadAhead(conn net.Conn) net.Conn { return readAhead{conn, bufio.NewReader(conn)} }

func (c readAhead) Read(p []byte) (int, error) { return c.in.Read(p) }

// writeBehind sends the small writes of concurrent calls together, where net/http would make two
// system calls for each request. A write that fails closes the connection, so its reader hears of it.
type writeBehind struct {
	net.Conn
	// started is set after the handshake, whose last words must leave before it closes the connection.
	started bool
	turn    chan struct{} // holds a token while the socket is being written

	mu      sync.Mutex
	pending []byte
}

func newWriteBehind(conn net.Conn) *writeBehind {
	return &writeBehind{Conn: conn, turn: make(chan struct{}, 1)}
}

func (c *writeBehind) Write(p []byte) (int, error) {
	c.mu.Lock()
	first, fits := len(c.pending) == 0, c.started && len(c.pending)+len(p) <= coalesceBytes
	if fits {
		c.pending = append(c.pending, p...)
	}
	c.mu.Unlock()
	if !fits {
		return c.flush(p)
	}
	if first {
		go func() {
			runtime.Gosched() // lets the calls that are ready add theirs
			_, _ = c.flush(nil)
		}()
	}
	return len(p), nil
}

// flush writes what is pending, and then p.
func (c *writeBehind) flush(p []byte) (n int, err error) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	c.mu.Lock()
	pending := c.pending
	c.pending = nil
	c.mu.Unlock()
	if len(pending) > 0 {
		if _, err := c.Conn.Write(pending); err != nil {
			c.Close()
			return 0, err
		}
	}
	if len(p) == 0 {
		return 0, nil
	}
	return c.Conn.Write(p)
}
