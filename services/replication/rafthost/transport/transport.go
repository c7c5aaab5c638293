// Package transport carries raft messages between nodes, on one stream for each direction of each
// pair, and tells from the same streams which nodes are up. Its heartbeats are per node, so their
// cost does not depend on the number of groups, and they never wait for a disk.
//
// Within one session with a peer, messages arrive in order and none is lost. Anything that may
// have lost one starts a new session, at both ends. The package never looks inside a message.
package transport

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// Time is counted in beats that this process was awake for, so that a pause of its own does not
// make its peers look silent.
const (
	beat = 150 * time.Millisecond
	// A peer is down after this many beats of silence.
	silentBeats = 5
	// A stream to a peer that stays down is opened anew, in case its address has changed.
	redialBeats = 20
	// A stream that neither end has a use for is closed.
	unusedBeats = 66
)

// Config configures a Transport. The callbacks are called with no lock held.
type Config struct {
	Node string
	Dial func(class rpc.Class, node string) (*connect.Client, error)
	// Start is this boot and the round at which it found its store.
	Start *replicationv1.RaftMark
	// Marks are the last that peers announced, by node id. The transport takes the map over.
	Marks  map[string]*replicationv1.RaftMark
	Logger *slog.Logger

	// Receive takes a frame's messages, and may block to push back.
	Receive func(node string, envelopes []*replicationv1.RaftEnvelope)
	// Install takes a snapshot.
	Install func(context.Context, *replicationv1.SnapshotHeader, *replicationv1.VnodeSnapshot) error
	// Rewound says that a peer has seen this node's store further on than it is.
	Rewound func(witness string)
}

// Peer is the state of the connection with another node.
type Peer struct {
	// Up means that each of the two hears the other.
	Up bool
	// Unfit means that the peer asks not to lead.
	Unfit bool
	// Session changes whenever messages may have been lost.
	Session uint64
}

// Transport is one node's end of all its streams. It is safe for concurrent use.
type Transport struct {
	cfg     Config
	changed notify.Signal
	tasks   sync.WaitGroup

	mu       sync.Mutex
	running  context.Context // nil outside Run
	links    map[string]*link
	serial   uint64 // numbers sessions and inbound streams
	round    uint64
	unfit    bool
	changes  map[string]Peer
	newMarks map[string]*replicationv1.RaftMark
}

// New returns a transport that is silent until Run.
func New(cfg Config) *Transport {
	return &Transport{
		cfg:      cfg,
		changed:  notify.NewSignal(),
		links:    map[string]*link{},
		round:    cfg.Start.GetRound(),
		changes:  map[string]Peer{},
		newMarks: map[string]*replicationv1.RaftMark{},
	}
}

// Run keeps the streams open until ctx ends.
func (t *Transport) Run(ctx context.Context) {
	t.mu.Lock()
	t.running = ctx
	for _, l := range t.links {
		t.connect(l)
	}
	t.mu.Unlock()

	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			t.tick()
		case <-ctx.Done():
		}
	}
	t.mu.Lock()
	t.running = nil
	t.mu.Unlock()
	t.tasks.Wait()
}

// Watch adds delta to the number of reasons for exchanging heartbeats with node.
func (t *Transport) Watch(node string, delta int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.link(node)
	l.watchers += delta
	t.connect(l)
}

// Send queues messages for node, and never blocks.
func (t *Transport) Send(node string, envelopes []*replicationv1.RaftEnvelope) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := t.link(node)
	t.connect(l)
	l.enqueue(envelopes)
}

// SetRound announces how many rounds this node's store has synced.
func (t *Transport) SetRound(round uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.round = round
}

// SetUnfit announces whether this node asks not to lead.
func (t *Transport) SetUnfit(unfit bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unfit = unfit
	for _, l := range t.links {
		l.wake.Raise()
	}
}

// Changed is signalled when TakeChanges has something to return.
func (t *Transport) Changed() <-chan struct{} { return t.changed }

// TakeChanges returns the peers whose state has changed since the last call.
func (t *Transport) TakeChanges() map[string]Peer {
	t.mu.Lock()
	defer t.mu.Unlock()
	return take(t.changes)
}

// TakeMarks returns the marks that have changed since the last call, for storing.
func (t *Transport) TakeMarks() map[string]*replicationv1.RaftMark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return take(t.newMarks)
}

func (t *Transport) tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.links {
		l.silent++
		l.unused++
		l.down++
		t.judge(l)
		switch {
		case l.watchers == 0 && l.unused > unusedBeats:
			l.disconnect()
			l.inbound = 0
			t.judge(l)
			delete(t.links, l.node)
		case l.peer.Up:
			l.down = 0
		case l.down > redialBeats:
			l.down = 0
			l.hangUp()
		}
		l.wake.Raise()
	}
}

// link returns the state kept for node. The caller holds mu.
func (t *Transport) link(node string) *link {
	l := t.links[node]
	if l == nil {
		l = newLink(node)
		t.links[node] = l
	}
	return l
}

// judge works out a peer's state, and reports any change. The caller holds mu.
func (t *Transport) judge(l *link) {
	peer := Peer{Up: l.open && l.hearing() && l.heard}
	if peer.Up {
		peer.Unfit, peer.Session = l.unfit, l.peer.Session
		if !l.peer.Up {
			t.serial++
			peer.Session = t.serial
		}
	}
	if peer != l.peer {
		l.peer = peer
		t.changes[l.node] = peer
		t.changed.Raise()
	}
}

func take[V any](from map[string]V) map[string]V {
	if len(from) == 0 {
		return nil
	}
	defer clear(from)
	return maps.Clone(from)
}
