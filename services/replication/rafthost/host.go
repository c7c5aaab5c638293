// Package rafthost runs the raft groups of all vnodes that have a replica on one node. It owns
// their logs, elections, snapshots and members. It never looks inside a command, and never starts
// a replica afresh that has run here before.
//
// One goroutine, the loop, owns all raft state and waits for nothing. It hands writes to the disk
// in rounds that all groups share (disk.go), commands to each group's machine (apply.go), and
// messages to the transport; results come back to it as events.
//
// Groups have no clock, so an idle one costs nothing. Heartbeats run between nodes, and a group
// acts when a node that it shares goes up or down (peers.go, election.go).
//
// The rebalancer changes a group's members by calls that are taken to its leader (steer.go), which
// works out one step at a time (moves.go).
package rafthost

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect/v2"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/rafthost/logstore"
	"github.com/braid/braid/services/replication/rafthost/transport"
)

// ErrLost is in the error of New or Run when the raft store is missing, damaged or older than
// peers have seen it. The node can only rejoin as a new one.
var ErrLost = logstore.ErrLost

var errStopped = errors.New("raft has stopped on this node")

// Host runs a node's groups. It is safe for concurrent use.
type Host struct {
	cfg       Config
	store     *logstore.Store
	transport *transport.Transport
	metrics   *metrics

	life      context.Context // ends when the host stops; the cause says why
	stop      context.CancelCauseFunc
	tasks     sync.WaitGroup
	events    chan func()
	transfers chan struct{} // holds a token for each snapshot being sent
	stalled   atomic.Bool   // the disk has not finished a round for too long

	mu     sync.RWMutex
	groups map[uint32]*Group

	// The loop owns the rest.
	records   map[uint32]*replicationv1.ReplicaRecord
	replicas  map[uint32]*replica
	peers     map[string]transport.Peer // those that are up
	touched   []*replica                // may have work to do
	outbox    map[string][]*replicationv1.RaftEnvelope
	disk      disk
	retiring  bool   // HandOver has been called
	condemned string // why the store must never be used again
}

// New opens the raft store and resumes every replica in it. Run closes the store, so it must be
// called, if only with a context that has ended.
func New(cfg Config) (*Host, error) {
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	h := &Host{
		cfg:       cfg,
		events:    make(chan func(), maxEvents),
		transfers: make(chan struct{}, maxTransfers),
		groups:    map[uint32]*Group{},
		records:   map[uint32]*replicationv1.ReplicaRecord{},
		replicas:  map[uint32]*replica{},
		peers:     map[string]transport.Peer{},
		outbox:    map[string][]*replicationv1.RaftEnvelope{},
	}
	h.life, h.stop = context.WithCancelCause(context.Background())
	var err error
	if h.metrics, err = newMetrics(cfg.MeterProvider); err != nil {
		return nil, err
	}
	store, contents, err := logstore.Open(logstore.Config{
		FS: cfg.FS, Dir: cfg.Dir, Node: cfg.Node, Fresh: cfg.Fresh, Logger: cfg.Logger,
		Failed: h.stop, Stopping: h.life.Done(),
	})
	if err != nil {
		return nil, err
	}
	h.store = store
	h.transport = transport.New(transport.Config{
		Node:   cfg.Node,
		Dial:   cfg.Dial,
		Start:  &replicationv1.RaftMark{Boot: rand.Uint64(), Round: contents.Round},
		Marks:  contents.Marks,
		Logger: cfg.Logger,
		Receive: func(node string, envelopes []*replicationv1.RaftEnvelope) {
			h.post(func() { h.receive(node, envelopes) })
		},
		Install: h.install,
		Rewound: func(witness string) { h.post(func() { h.condemn(witness) }) },
	})
	if err := h.resumeAll(contents.Vnodes); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return h, nil
}

// Register adds the host's procedures to server.
func (h *Host) Register(server *connect.Server) {
	replicationv1connect.RegisterVnodeServiceHandler(server, describer{h})
	replicationv1connect.RegisterPeerVnodeServiceHandler(server, steward{h})
	replicationv1connect.RegisterPeerRaftServiceHandler(server, h.transport)
}

// Run runs the groups until ctx ends or the store fails. It returns once every goroutine of the
// host has ended, those of Config.Lead included, and the store is closed.
func (h *Host) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { h.stop(errStopped) })()
	h.tasks.Go(func() { h.transport.Run(h.life) })
	h.loop()
	for _, r := range h.replicas {
		r.withdraw()
	}
	h.tasks.Wait()

	var err error
	if h.condemned != "" {
		err = h.store.Condemn(h.condemned)
	} else {
		_, err = h.store.Commit(&logstore.Round{Marks: h.transport.TakeMarks()})
	}
	err = cmp.Or(err, h.store.Close())
	if cause := context.Cause(h.life); !errors.Is(cause, errStopped) {
		return cause
	}
	return err
}

// Ready returns an error once the host has stopped, and while its disk hangs or is full.
func (h *Host) Ready() error {
	if h.stalled.Load() {
		return errStalled
	}
	return context.Cause(h.life)
}

// Group returns this node's replica of a vnode.
func (h *Host) Group(vnode uint32) (*Group, bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if g := h.groups[vnode]; g != nil && g.restored.Load() {
		return g, true
	}
	return nil, false
}

// Groups returns all of this node's replicas, in order of vnode id.
func (h *Host) Groups() []*Group {
	h.mu.RLock()
	groups := make([]*Group, 0, len(h.groups))
	for _, g := range h.groups {
		if g.restored.Load() {
			groups = append(groups, g)
		}
	}
	h.mu.RUnlock()
	slices.SortFunc(groups, func(a, b *Group) int { return cmp.Compare(a.vnode, b.vnode) })
	return groups
}

// HandOver prepares for a shutdown: the node gives away every leadership that another can take,
// and never campaigns again. It goes on voting and following.
func (h *Host) HandOver(ctx context.Context) error {
	var led []*replica
	return h.poll(ctx, func() (bool, error) {
		if !h.retiring {
			h.retiring = true
			h.announceFitness()
			for _, r := range h.replicas {
				if r.tenure != nil {
					led = append(led, r)
				}
			}
		}
		led = slices.DeleteFunc(led, func(r *replica) bool { return !r.awaitsSuccessor() })
		return len(led) == 0, nil
	})
}
