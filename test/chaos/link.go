// Package chaos holds the test that runs real braid processes and a real etcd through kills,
// freezes and cut links, and judges what clients saw with the simulator's checker.
//
// It must never reach beyond loopback, or signal a process that it did not start.
package chaos

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/braid/braid/internal/notify"
)

// Link is a loopback proxy in front of one address, which can be cut and reset.
type Link struct {
	listener net.Listener
	target   string
	tasks    *notify.Tasks
	mended   notify.Broadcast

	mu                      sync.Mutex
	cutRequests, cutReplies bool
	session                 context.Context // ends the present connections
	reset                   context.CancelFunc
}

// NewLink starts a proxy to target on a free port.
func NewLink(target string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{listener: listener, target: target, tasks: notify.NewTasks(context.Background())}
	l.session, l.reset = context.WithCancel(context.Background())
	l.tasks.Go(func(context.Context) {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if !l.tasks.Go(func(ctx context.Context) { l.serve(ctx, conn) }) {
				conn.Close()
			}
		}
	})
	return l, nil
}

// Addr is where the link listens.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Cut silently holds back the bytes to the target, those from it, or both. With neither it mends
// the link, and what was held back arrives.
func (l *Link) Cut(requests, replies bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cutRequests, l.cutReplies = requests, replies
	l.mended.Raise()
}

// Reset closes every connection through the link.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reset()
	l.session, l.reset = context.WithCancel(context.Background())
}

// Close ends the link and its connections.
func (l *Link) Close() {
	l.listener.Close()
	l.tasks.Stop()
}

func (l *Link) serve(ctx context.Context, caller net.Conn) {
	defer caller.Close()
	target, err := net.DialTimeout("tcp", l.target, time.Second)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	l.mu.Lock()
	defer context.AfterFunc(l.session, cancel)()
	l.mu.Unlock()

	var pumps sync.WaitGroup
	pumps.Go(func() { l.pump(ctx, target, caller, &l.cutRequests); cancel() })
	pumps.Go(func() { l.pump(ctx, caller, target, &l.cutReplies); cancel() })
	<-ctx.Done()
	caller.Close()
	target.Close()
	pumps.Wait()
}

// pump copies one direction. While that is cut, not even the end of the connection gets through.
func (l *Link) pump(ctx context.Context, to, from net.Conn, cut *bool) {
	buf := make([]byte, 32<<10)
	for {
		n, err := from.Read(buf)
		if !l.await(ctx, cut) || err != nil {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (l *Link) await(ctx context.Context, cut *bool) bool {
	for {
		l.mu.Lock()
		held, mended := *cut, l.mended.Next()
		l.mu.Unlock()
		if !held {
			return true
		}
		select {
		case <-mended:
		case <-ctx.Done():
			return false
		}
	}
}
