package rafthost

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost/logstore"
	"github.com/braid/braid/services/replication/rafthost/resume"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

const (
	// A log is compacted once it outweighs its snapshot, which keeps the cost per entry constant
	// however large the machine grows; but not before it has this many bytes.
	minLogBytes = 128 << 10
	// entryOverheadBytes is what an entry takes in memory beside its data.
	entryOverheadBytes = 128
	// maxTransfers bounds the snapshots that a node holds in memory for sending.
	maxTransfers  = 4
	snapshotRetry = 250 * time.Millisecond
)

// snapshots is what a replica knows of its own.
type snapshots struct {
	index    uint64 // of the last one handed to the disk
	bytes    int    // its size
	logBytes int    // dispatched since the last one was begun
	taking   bool
	// incoming is the leader's snapshot, while raft looks at its metadata.
	incoming *replicationv1.VnodeSnapshot
}

func (s *snapshots) stored(snapshot *replicationv1.VnodeSnapshot) {
	s.index, s.bytes = snapshot.Index, len(snapshot.Machine)
}

// onDemandSnapshots gives raft only a snapshot's position. The real one is taken when it is sent,
// because a learner rejects for ever one that is older than its own addition.
type onDemandSnapshots struct {
	*raft.MemoryStorage
	replica *replica
}

func (s onDemandSnapshots) Snapshot() (*raftpb.Snapshot, error) {
	return raftSnapshot(s.replica.position()), nil
}

// position is a snapshot of all that has been dispatched, but for the machine's state.
func (r *replica) position() *replicationv1.VnodeSnapshot {
	return &replicationv1.VnodeSnapshot{Index: r.dispatched, Term: r.dispatchedTerm, Roster: r.roster.Proto()}
}

// capture takes a snapshot of all that has been dispatched, and hands it over off the loop.
func (r *replica) capture(use func(*replicationv1.VnodeSnapshot)) {
	snapshot := r.position()
	r.enqueue(job{run: func() (err error) {
		if snapshot.Machine, err = r.group.machine.Snapshot(); err != nil {
			return fmt.Errorf("taking a snapshot: %w", err)
		}
		use(snapshot)
		return nil
	}})
}

func (r *replica) compactIfDue() {
	h, s := r.host, &r.snapshots
	if s.taking || s.logBytes < max(minLogBytes, s.bytes) {
		return
	}
	s.taking, s.logBytes = true, 0
	r.capture(func(snapshot *replicationv1.VnodeSnapshot) {
		h.post(func() { r.compact(snapshot) })
	})
}

func (r *replica) compact(snapshot *replicationv1.VnodeSnapshot) {
	h, s := r.host, &r.snapshots
	s.taking = false
	if r.gone || snapshot.Index <= s.index {
		return // a snapshot from the leader has overtaken it
	}
	// Memory keeps the entries since the snapshot before, for followers that are a little behind.
	if err := r.log.Compact(s.index); !errors.Is(err, raft.ErrCompacted) {
		h.check(err)
	}
	s.stored(snapshot)
	r.write(logstore.Write{Vnode: r.vnode, Snapshot: snapshot}, false, r.compactIfDue)
	h.metrics.compactions.Add(h.life, 1)
}

// sendSnapshot brings a follower up to date, or starts it, unless that is under way.
func (r *replica) sendSnapshot(to uint64) {
	h, t, node := r.host, r.tenure, r.nodeOf(to)
	if t == nil || t.sending[to] {
		return
	}
	t.sending[to] = true
	h.tasks.Go(func() {
		status, wait := raft.SnapshotFinish, time.Duration(0)
		header := &replicationv1.SnapshotHeader{Vnode: r.vnode, From: r.id, To: to, Term: t.term}
		if err := r.ship(t.ctx, node, header); err != nil {
			h.cfg.Logger.Debug("a snapshot was not delivered", "vnode", r.vnode, "peer", node, "error", err)
			status, wait = raft.SnapshotFailure, snapshotRetry
		}
		h.after(wait, func() {
			if r.tenure == t {
				delete(t.sending, to)
				r.raft.ReportSnapshot(to, status)
				r.prompt(raftpb.MsgBeat)
			}
		})
	})
}

// ship runs off the loop.
func (r *replica) ship(ctx context.Context, node string, header *replicationv1.SnapshotHeader) error {
	h := r.host
	select {
	case h.transfers <- struct{}{}:
		defer func() { <-h.transfers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	taken := make(chan *replicationv1.VnodeSnapshot, 1)
	err := h.call(ctx, func() error {
		if !h.fit(node) {
			return errors.New("the node is down, stalled or shutting down")
		}
		r.capture(func(snapshot *replicationv1.VnodeSnapshot) { taken <- snapshot })
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case snapshot := <-taken:
		h.metrics.snapshotsSent.Add(ctx, 1)
		return h.transport.SendSnapshot(ctx, node, header, snapshot)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// install takes a leader's snapshot. It returns once that is on disk, which paces the leader.
func (h *Host) install(ctx context.Context, header *replicationv1.SnapshotHeader, snapshot *replicationv1.VnodeSnapshot) error {
	members := roster.FromProto(snapshot.Roster)
	if members.Replica(header.To).GetNode() != h.cfg.Node || members.First(roster.Voter) == nil && !members.Joint() || header.Term < snapshot.Term {
		return connect.NewError(connect.CodeInvalidArgument, "the snapshot is not for a replica on this node")
	}
	e := &envelope{Vnode: header.Vnode, Origin: members.Origin(), From: header.From, To: header.To}
	return verdict(h.durably(ctx, header.Vnode, func() error {
		r, absent := h.addressee(header.Node, e, true)
		if absent {
			err := resume.Or(h.records[e.Vnode], e.To, func() error { return h.create(e.Vnode, snapshot, header.Term) })
			if err != nil {
				return err
			}
			r, _ = h.addressee(header.Node, e, true)
		}
		if r == nil {
			return resume.ErrDeleted
		}
		r.snapshots.incoming = snapshot
		r.step(&raftpb.Message{
			Type: raftpb.MsgSnap.Enum(), From: new(e.From), To: new(e.To), Term: new(header.Term), Snapshot: raftSnapshot(snapshot),
		})
		r.advance()
		r.snapshots.incoming = nil
		return nil
	}))
}

// adopt replaces the replica's state with a leader's snapshot, which is on disk by now.
func (r *replica) adopt(snapshot *replicationv1.VnodeSnapshot) {
	r.abandon(func(*proposal) bool { return true }, ErrInDoubt)
	r.host.check(r.startFrom(snapshot))
	r.enqueue(job{
		run:  func() error { return r.group.restore(snapshot) },
		then: func() { r.applied = snapshot.Index },
	})
}

// startFrom empties the log, and has it continue from snapshot.
func (r *replica) startFrom(snapshot *replicationv1.VnodeSnapshot) error {
	r.dispatched, r.dispatchedTerm, r.snapshots.logBytes = snapshot.Index, snapshot.Term, 0
	r.setRoster(roster.FromProto(snapshot.Roster))
	return r.log.ApplySnapshot(raftSnapshot(snapshot))
}

func (g *Group) restore(snapshot *replicationv1.VnodeSnapshot) error {
	if err := g.machine.Restore(snapshot.Machine); err != nil {
		return fmt.Errorf("restoring the snapshot at index %d: %w", snapshot.Index, err)
	}
	g.restored.Store(true)
	return nil
}

// raftSnapshot is what raft sees of a snapshot: its position and members.
func raftSnapshot(snapshot *replicationv1.VnodeSnapshot) *raftpb.Snapshot {
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index:     new(snapshot.Index),
		Term:      new(snapshot.Term),
		ConfState: roster.FromProto(snapshot.Roster).ConfState(),
	}}
}
