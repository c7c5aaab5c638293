package rpc

import (
	"net"
	"sync"
	"time"
)

const (
	// tlsRecordBytes is the most that a TLS record carries. A longer write is a record that is full.
	tlsRecordBytes = 16 << 10
	runBytes       = 256 << 10
	// runDelay is how long full records wait for one that is not, in case their message ends with them.
	runDelay = time.Millisecond
)

var runBuffers = sync.Pool{New: func() any { return new([runBytes]byte) }}

// recordRuns lies beneath crypto/tls, which cuts a large message into records and would make a
// system call for each. It sends a run of full records together with the record that ends it.
type recordRuns struct {
	net.Conn
	turn   chan struct{}   // whoever holds its one slot owns the socket and the fields below
	buffer *[runBytes]byte // nil unless held > 0
	held   int
	timer  *time.Timer
}

func newRecordRuns(conn net.Conn) net.Conn {
	return &recordRuns{Conn: conn, turn: make(chan struct{}, 1)}
}

func (c *recordRuns) Write(record []byte) (int, error) {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.held+len(record) > runBytes {
		if err := c.flush(); err != nil {
			return 0, err
		}
	}
	full := len(record) > tlsRecordBytes
	if c.held == 0 {
		if !full || len(record) > runBytes {
			return c.Conn.Write(record)
		}
		c.buffer, c.timer = runBuffers.Get().(*[runBytes]byte), time.AfterFunc(runDelay, c.flushLate)
	}
	if c.held += copy(c.buffer[c.held:], record); full {
		return len(record), nil
	}
	return len(record), c.flush()
}

func (c *recordRuns) flush() error {
	if c.held == 0 {
		return nil
	}
	c.timer.Stop()
	_, err := c.Conn.Write(c.buffer[:c.held])
	runBuffers.Put(c.buffer)
	c.buffer, c.held = nil, 0
	return err
}

// flushLate has no caller to tell of a failure, so it closes the connection.
func (c *recordRuns) flushLate() {
	c.turn <- struct{}{}
	defer func() { <-c.turn }()
	if c.flush() != nil {
		c.Close()
	}
}
