package rafthost

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braid/braid/services/replication/rafthost/roster"
)

// Proposals wait at most this long for a transfer of leadership that does not come about.
const transferTimeout = time.Second

func (r *replica) transferring() bool { return r.raft.BasicStatus().LeadTransferee != raft.None }

// abdicate passes the lead to the best successor, and reports false if there is none.
func (r *replica) abdicate() bool {
	successor := r.successor()
	if successor != raft.None {
		r.transferTo(successor)
	}
	return successor != raft.None
}

// successor is the fit voter with the longest log, or raft.None.
func (r *replica) successor() uint64 {
	var best *roster.Member
	var bestMatch uint64
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		m := r.roster.Replica(id)
		if id == r.id || !roster.Stays(m) || !r.host.fit(m.Node) {
			return
		}
		if best == nil || progress.Match > bestMatch || progress.Match == bestMatch && r.precedes(m.Node, best.Node) {
			best, bestMatch = m, progress.Match
		}
	})
	return best.GetReplica()
}

// transferTo begins a transfer of leadership, unless one is under way.
func (r *replica) transferTo(id uint64) {
	if r.transferring() {
		return
	}
	t := r.tenure
	r.raft.TransferLeader(id)
	r.touch()
	if t.transfer != nil {
		t.transfer.Stop()
	}
	t.transfer = r.host.after(transferTimeout, func() {
		if r.tenure == t {
			r.raft.TransferLeader(r.id) // ends the other transfer
			r.advance()                 // submits what has waited, before this turn can begin the next
		}
	})
}

// awaitsSuccessor reports whether another replica is still to take over from this retiring one.
func (r *replica) awaitsSuccessor() bool {
	if r.gone {
		return false
	}
	leader := r.group.Leader()
	return (leader == "" || leader == r.host.cfg.Node) && r.successor() != raft.None && r.roster.Quorum(r.host.up)
}
