package rpc

import (
	"bufio"
	"net/http"
	"sync"
)

const gatherBytes = 64 << 10

var gatherBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}

// gathered has each small message of a response stream leave in one piece. net/http would cut
// it after 4 KiB, and each piece costs a frame, a window update and their system calls.
func gathered(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		g := &gatherer{ResponseWriter: w}
		defer g.drain()
		next.ServeHTTP(g, req)
	})
}

// gatherer holds a buffer only from a write to the next flush.
type gatherer struct {
	http.ResponseWriter
	buffer *bufio.Writer
	err    error // of a flush, for the next write to report
}

func (g *gatherer) Write(p []byte) (int, error) {
	if g.err != nil {
		return 0, g.err
	}
	if g.buffer == nil {
		g.buffer = gatherBuffers.Get().(*bufio.Writer)
		g.buffer.Reset(g.ResponseWriter)
	}
	return g.buffer.Write(p)
}

func (g *gatherer) Flush() {
	if g.drain(); g.err == nil {
		g.err = http.NewResponseController(g.ResponseWriter).Flush()
	}
}

func (g *gatherer) drain() {
	if g.buffer != nil {
		g.err = g.buffer.Flush()
		g.buffer.Reset(nil)
		gatherBuffers.Put(g.buffer)
		g.buffer = nil
	}
}

func (g *gatherer) Unwrap() http.ResponseWriter { return g.ResponseWriter }
