// Package pulse tells a node within a second, or at once if a connection breaks, that another
// has failed. Only nodes that are being called are watched.
//
// Its verdicts are hints. Acting on a wrong one costs a seal or a retry, and never a record.
package pulse

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

const (
	beatEvery = 250 * time.Millisecond
	deadAfter = time.Second
	// firstBeatWithin is shorter, since a watch often begins because its node has been silent.
	firstBeatWithin = 600 * time.Millisecond
	redialFirst     = 20 * time.Millisecond
	redialLast      = 500 * time.Millisecond
	unusedAfter     = time.Minute
)

var errSilent = errors.New("it has stopped answering")

// Directory reaches other nodes.
type Directory interface {
	Client(class rpc.Class, node string) (*connect.Client, error)
	Changed() <-chan struct{}
}

// Monitor watches nodes. It is safe for concurrent use.
type Monitor struct {
	directory Directory
	tasks     *notify.Tasks
	changed   notify.Broadcast

	mu      sync.Mutex
	watches map[string]*watch
}

// watch is guarded by the monitor's lock.
type watch struct {
	judged chan struct{} // closed at the first verdict
	users  int           // callers that rely on the verdict now
	used   time.Time
	verdict
}

type verdict struct {
	status *replicationv1.NodeStatus // nil while the node is down
	up     context.Context           // ends when the node goes down
	err    error                     // why it is down
}

// NewMonitor returns a monitor whose watches run in tasks.
func NewMonitor(directory Directory, tasks *notify.Tasks) *Monitor {
	return &Monitor{directory: directory, tasks: tasks, watches: map[string]*watch{}}
}

// Changed is closed when a watched node next goes down, comes up, or gets into or out of trouble.
func (m *Monitor) Changed() <-chan struct{} { return m.changed.Next() }

// Status is a node's latest account of itself, or an error if it is down.
// The first call for a node waits for its first beat.
func (m *Monitor) Status(ctx context.Context, node string) (*replicationv1.NodeStatus, error) {
	v, done := m.verdict(ctx, node)
	done()
	return v.status, v.err
}

// Healthy reports whether a node is up and fit to take writes.
func (m *Monitor) Healthy(ctx context.Context, node string) bool {
	status, err := m.Status(ctx, node)
	return err == nil && status.GetTrouble() == ""
}

// verdict keeps the node watched at least until done is called.
func (m *Monitor) verdict(ctx context.Context, node string) (v verdict, done func()) {
	m.mu.Lock()
	w := m.watches[node]
	if w == nil {
		w = &watch{judged: make(chan struct{})}
		if !m.tasks.Go(func(ctx context.Context) { m.run(ctx, node, w) }) {
			m.mu.Unlock()
			return verdict{err: down(node, context.Canceled)}, func() {}
		}
		m.watches[node] = w
	}
	w.users++
	m.mu.Unlock()
	done = func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		w.users, w.used = w.users-1, time.Now()
	}
	select {
	case <-w.judged:
	case <-ctx.Done():
		return verdict{err: ctx.Err()}, done
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return w.verdict, done
}

func (m *Monitor) run(ctx context.Context, node string, w *watch) {
	for delay := redialFirst; ; delay = min(2*delay, redialLast) {
		moved := m.directory.Changed()
		heard, err := m.listen(ctx, node, w)
		if heard {
			delay = redialFirst
		}
		if err == nil || !m.judge(node, w, verdict{err: down(node, err)}) || !notify.Wait(ctx, moved, delay) {
			return
		}
	}
}

// listen follows one stream of beats. It returns no error if the watch is no longer wanted.
func (m *Monitor) listen(ctx context.Context, node string, w *watch) (heard bool, err error) {
	client, err := m.directory.Client(rpc.Gossip, node)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(firstBeatWithin, func() { cancel(errSilent) })
	defer silence.Stop()
	stream, err := replicationv1connect.NewPeerPulseServiceClient(client).Pulse(ctx, &replicationv1.PulseRequest{})
	if err != nil {
		return false, err
	}
	defer stream.Close()
	for {
		beat, err := stream.Receive()
		if err != nil {
			return heard, cmp.Or(context.Cause(ctx), err)
		}
		silence.Reset(deadAfter)
		if heard = true; !m.judge(node, w, verdict{status: beat.GetStatus(), up: ctx}) {
			return true, nil
		}
	}
}

// judge records a verdict, and reports whether the watch is still wanted.
func (m *Monitor) judge(node string, w *watch, v verdict) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	first := w.status == nil && w.err == nil
	changed := (w.err == nil) != (v.err == nil) || (w.status.GetTrouble() == "") != (v.status.GetTrouble() == "")
	w.verdict = v
	switch {
	case first:
		close(w.judged)
	case changed:
		m.changed.Raise()
	}
	if w.users == 0 && time.Since(w.used) > unusedAfter {
		delete(m.watches, node)
		return false
	}
	return true
}

func down(node string, cause error) error {
	return connect.Errorf(connect.CodeUnavailable, "node %s is down: %v", node, cause)
}
