package rafthost

import (
	"errors"
	"fmt"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/braid/braid/services/replication/rafthost/logstore"
)

const (
	// stallTicks is how long a round may take before the node gives up leading: well beyond what
	// a disk needs that is merely busy.
	stallTicks = 5
	// maxStalledWrites bounds what one replica queues for a stalled disk.
	maxStalledWrites = 32
)

var errStalled = errors.New("the raft store is waiting for a disk that is full or does not answer")

// disk gathers the next round while the last one is being written.
type disk struct {
	next  logstore.Round
	thens []func()
	busy  bool
	ticks int // that the round being written has taken
}

// write adds w to the next round. Then runs in the loop once that is done, in the order of writing.
func (h *Host) write(w logstore.Write, sync bool, then func()) {
	h.disk.next.Writes = append(h.disk.next.Writes, w)
	h.disk.next.Sync = h.disk.next.Sync || sync
	h.disk.thens = append(h.disk.thens, then)
}

// flush runs then in the loop once all that has been written so far is durable.
func (h *Host) flush(then func()) { h.write(logstore.Write{}, true, then) }

func (h *Host) startRound() {
	if h.disk.busy || len(h.disk.thens) == 0 {
		return
	}
	round, thens := h.disk.next, h.disk.thens
	h.disk = disk{busy: true}
	if round.Sync {
		round.Marks = h.transport.TakeMarks()
	}
	h.tasks.Go(func() {
		start := time.Now()
		synced, err := h.store.Commit(&round)
		if err != nil {
			h.stop(err)
			return
		}
		if round.Sync {
			h.metrics.syncSeconds.Record(h.life, time.Since(start).Seconds())
			// Before any acknowledgement leaves, so that a peer that has one has the round too.
			h.transport.SetRound(synced)
		}
		h.post(func() { h.finishRound(thens) })
	})
}

func (h *Host) finishRound(thens []func()) {
	h.disk.busy = false
	if h.stalled.Swap(false) {
		h.cfg.Logger.Info("the raft store's disk works again")
		h.announceFitness()
	}
	for _, then := range thens {
		then()
	}
}

func (h *Host) watchDisk() {
	if !h.disk.busy {
		return
	}
	if h.disk.ticks++; h.disk.ticks == stallTicks {
		h.cfg.Logger.Warn("the raft store's disk is full or does not answer; giving up leaderships", "dir", h.cfg.Dir)
		h.stalled.Store(true)
		h.announceFitness()
	}
}

// condemn stops the node for good, because witness has seen its store hold more than it does.
func (h *Host) condemn(witness string) {
	h.condemned = fmt.Sprintf("has gone back in time (node %s has seen it hold more)", witness)
	h.stop(errStopped)
}

// persist writes what raft asks, and only then lets its answers go.
func (r *replica) persist(m *raftpb.Message, sync bool) {
	w := logstore.Write{Vnode: r.vnode, Entries: m.Entries}
	if m.Term != nil {
		w.HardState = &raftpb.HardState{Term: m.Term, Vote: m.Vote, Commit: m.Commit}
	}
	if m.Snapshot != nil {
		w.Snapshot, w.TruncateFrom, sync = r.snapshots.incoming, 1, true
		r.snapshots.stored(w.Snapshot)
		r.written = w.Snapshot.Index
	}
	if n := len(m.Entries); n > 0 {
		if first := m.Entries[0].GetIndex(); first <= r.written {
			w.TruncateFrom = first
		}
		r.written = m.Entries[n-1].GetIndex()
	}
	r.write(w, sync, func() {
		if w.Snapshot != nil {
			r.adopt(w.Snapshot)
		}
		r.host.check(r.log.Append(m.Entries))
		for _, response := range m.Responses {
			r.noteVote(response)
			if response.GetTo() == r.id {
				r.step(response)
			} else {
				r.send(response)
			}
		}
	})
}

func (r *replica) write(w logstore.Write, sync bool, then func()) {
	r.writes++
	r.host.write(w, sync, func() {
		r.writes--
		if !r.gone {
			then()
			r.touch()
		}
	})
}
