package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/braid/braid/internal/notify"
)

// conn is one end of a connection. One goroutine reads it at a time.
type conn struct {
	network *Network
	out     link // from this end to its peer
	local   addr
	peer    *conn

	inbox    []packet
	deadline time.Time // for reads; writes never wait
	closed   bool
	reset    bool
	wake     notify.Signal
}

// packet is one write on its way, or with no data the sender's close.
type packet struct {
	data []byte
	due  time.Time
}

func (n *Network) newConn(out link, local addr) *conn {
	c := &conn{network: n, out: out, local: local, wake: notify.NewSignal()}
	n.conns[c] = struct{}{}
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for {
		if err := c.broken("read"); err != nil {
			return 0, err
		}
		now, until := time.Now(), c.deadline
		if !until.IsZero() && !until.After(now) {
			return 0, opError("read", c.local, os.ErrDeadlineExceeded)
		}
		if len(c.inbox) > 0 && !c.network.blocked(c.peer.out) {
			due := c.inbox[0].due
			if !due.After(now) {
				return c.take(p)
			}
			if until.IsZero() || due.Before(until) {
				until = due
			}
		}
		c.wait(until)
	}
}

func (c *conn) take(p []byte) (int, error) {
	head := &c.inbox[0]
	if head.data == nil {
		return 0, io.EOF
	}
	n := copy(p, head.data)
	if head.data = head.data[n:]; len(head.data) == 0 {
		*head = packet{}
		c.inbox = c.inbox[1:]
	}
	return n, nil
}

// wait releases the network's lock until something may have changed.
func (c *conn) wait(until time.Time) {
	changed := c.network.changed.Next()
	c.network.mu.Unlock()
	defer c.network.mu.Lock()
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	select {
	case <-c.wake:
	case <-changed:
	case <-timeout:
	}
}

func (c *conn) Write(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if err := c.broken("write"); err != nil {
		return 0, err
	}
	if len(p) > 0 {
		c.send(bytes.Clone(p))
	}
	return len(p), nil
}

func (c *conn) send(data []byte) {
	if !c.peer.closed {
		c.peer.inbox = append(c.peer.inbox, packet{data, time.Now().Add(c.network.delays[c.out])})
		c.peer.wake.Raise()
	}
}

func (c *conn) broken(op string) error {
	switch {
	case c.closed:
		return opError(op, c.local, net.ErrClosed)
	case c.reset:
		return opError(op, c.local, syscall.ECONNRESET)
	}
	return nil
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.closeLocked()
	return nil
}

func (c *conn) closeLocked() {
	if c.closed {
		return
	}
	c.closed, c.inbox = true, nil
	delete(c.network.conns, c)
	c.send(nil)
	c.wake.Raise()
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.deadline = t
	c.wake.Raise()
	return nil
}

func (c *conn) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr            { return c.local }
func (c *conn) RemoteAddr() net.Addr           { return c.peer.local }
