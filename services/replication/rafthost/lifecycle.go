package rafthost

import (
	"context"
	"fmt"
	"math"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost/logstore"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

// A group's log starts after a snapshot at this position, which every founder makes alike.
const genesisIndex, genesisTerm = 1, 1

// resumeAll restarts every replica that the store holds, before anything can be formed.
func (h *Host) resumeAll(vnodes map[uint32]*logstore.Vnode) error {
	for vnode, stored := range vnodes {
		h.records[vnode] = stored.Record
		if stored.Record.Tombstone != nil {
			continue
		}
		r, err := h.newReplica(vnode, stored)
		if err == nil {
			err = r.group.restore(stored.Snapshot)
		}
		if err != nil {
			return fmt.Errorf("vnode %d in %s: %w: %w", vnode, h.cfg.Dir, err, ErrLost)
		}
	}
	return nil
}

// create starts the replica that snapshot's roster has on this node, which must never have run.
// It can run at once: whatever it promises waits for the disk, behind this write.
func (h *Host) create(vnode uint32, snapshot *replicationv1.VnodeSnapshot, term uint64) error {
	if former := h.replicas[vnode]; former != nil {
		former.withdraw()
	}
	stored := &logstore.Vnode{
		Record:    &replicationv1.ReplicaRecord{Replica: roster.FromProto(snapshot.Roster).On(h.cfg.Node).Replica},
		HardState: &raftpb.HardState{Term: new(term), Commit: new(snapshot.Index)},
		Snapshot:  snapshot,
	}
	r, err := h.newReplica(vnode, stored)
	if err != nil {
		return err
	}
	h.records[vnode] = stored.Record
	r.write(logstore.Write{Vnode: vnode, Erase: true, Record: stored.Record, Snapshot: snapshot, HardState: stored.HardState}, true, func() {})
	r.enqueue(job{run: func() error { return r.group.restore(snapshot) }})
	h.cfg.Logger.Debug("started a replica", "vnode", vnode, "replica", r.id)
	return nil
}

// durably calls change in the loop, and waits until what it did is on disk and in the machine.
func (h *Host) durably(ctx context.Context, vnode uint32, change func() error) error {
	done := make(chan struct{})
	err := h.call(ctx, func() error {
		if h.stalled.Load() {
			return errStalled
		}
		if err := change(); err != nil {
			return err
		}
		h.flush(func() {
			if r := h.replicas[vnode]; r != nil {
				r.enqueue(job{run: func() error { close(done); return nil }})
			} else {
				close(done)
			}
		})
		return nil
	})
	for err == nil {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(tickEvery):
			err = h.Ready() // a caller must not hang with the disk
		}
	}
	return err
}

// learnOfRemoval deletes the replica if proof, another replica's roster, shows that it is out.
func (r *replica) learnOfRemoval(proof roster.Roster) {
	if proof.Proto().GetDissolved() {
		if r.dormant() {
			r.bury(proof)
		}
	} else if proof.Origin() == r.roster.Origin() && proof.Removed(r.id) {
		r.bury(proof)
	}
}

func (r *replica) dormant() bool {
	return r.group.restored.Load() && r.host.cfg.Dormant(r.group.machine)
}

// bury deletes the replica, and leaves a tombstone with the last roster known.
func (r *replica) bury(last roster.Roster) {
	r.withdraw()
	r.host.replaceRecord(r.vnode, &replicationv1.ReplicaRecord{Replica: r.id, Tombstone: last.Proto()})
	r.host.cfg.Logger.Info("deleted a replica that its group no longer has", "vnode", r.vnode, "replica", r.id)
}

// pristine reports whether the replica has neither voted nor followed since it was formed.
func (r *replica) pristine() bool { return r.raft.BasicStatus().GetTerm() == genesisTerm }

// discard forgets a pristine replica that was formed from another request than the group that
// runs. It has promised nothing, so it needs no tombstone, and the real one can take its place.
func (r *replica) discard() {
	r.withdraw()
	r.host.replaceRecord(r.vnode, nil)
	r.host.cfg.Logger.Warn("discarded a replica that was formed differently from its group", "vnode", r.vnode)
}

// replaceRecord erases all else that is stored for vnode.
func (h *Host) replaceRecord(vnode uint32, record *replicationv1.ReplicaRecord) {
	h.records[vnode] = record
	h.write(logstore.Write{Vnode: vnode, Erase: true, Record: record}, true, func() {})
}

// dissolve deletes a dormant group's replica, or bars one from being formed, and tells the others.
func (h *Host) dissolve(vnode uint32, epoch ring.Epoch) error {
	end := roster.FromProto(&replicationv1.Roster{Dissolved: true})
	r := h.replicas[vnode]
	if r == nil {
		if h.records[vnode] == nil {
			h.replaceRecord(vnode, &replicationv1.ReplicaRecord{Tombstone: end.Proto()})
		}
		return nil
	}
	if _, err := r.roster.Raise(epoch); err != nil {
		return err
	}
	if !r.dormant() {
		return refuse("vnode %d is in service, and only the target of an aborted split can be deleted", vnode)
	}
	for _, m := range r.roster.Members() {
		h.tellRemoved(m.Node, vnode, m.Replica, end)
	}
	r.bury(end)
	return nil
}

// recoverAlone replaces the replica with the sole voter of a new generation, which starts from all
// of its log: entries that it does not know to be committed may have been acknowledged too.
// No write may be under way.
func (r *replica) recoverAlone(epoch ring.Epoch, command []byte) error {
	h, term := r.host, r.raft.BasicStatus().GetTerm()+1
	var tail []*raftpb.Entry
	if r.written > r.dispatched {
		var err error
		if tail, err = r.log.Entries(r.dispatched+1, r.written+1, math.MaxUint64); err != nil {
			return err
		}
	}
	h.cfg.Logger.Warn("recovering a vnode from this replica alone", "vnode", r.vnode, "last_index", r.written)
	r.withdraw()
	r.execute(tail)
	if len(command) > 0 {
		r.enqueue(job{run: func() error {
			r.group.machine.Apply(command)
			return nil
		}})
	}
	r.roster, _ = r.roster.Recover(h.cfg.Node).Raise(epoch) // if the tail held a higher epoch, that stays
	r.capture(func(snapshot *replicationv1.VnodeSnapshot) {
		snapshot.Index++
		snapshot.Term = term
		h.post(func() { h.check(h.create(r.vnode, snapshot, term)) })
	})
	return nil
}
