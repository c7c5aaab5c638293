package rafthost

import (
	"context"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

const (
	// After losing the lead, a replica waits this long to learn what became of its proposals.
	doubtAfter = 500 * time.Millisecond
	// choreRetry paces the repetition of a chore that raft dropped.
	choreRetry = 50 * time.Millisecond
)

// tenure is one term of leadership.
type tenure struct {
	term uint64
	ctx  context.Context
	end  context.CancelFunc
	// established is set once an entry of this term has been applied.
	established bool

	queued []*proposal
	reads
	sending  map[uint64]bool // the replicas that a snapshot is on its way to
	chore    *proposal       // the last one proposed
	transfer *time.Timer     // gives up the last transfer begun
}

func (r *replica) beginTenure(term uint64) {
	h := r.host
	r.tenure = &tenure{term: term, sending: map[uint64]bool{}}
	r.tenure.ctx, r.tenure.end = context.WithCancel(h.life)
	h.metrics.elections.Add(h.life, 1)
	h.metrics.leaders.Add(h.life, 1)
	h.cfg.Logger.Debug("leading a vnode", "vnode", r.vnode, "term", term)
}

// establish starts Config.Lead, once its call for the term before has returned.
func (r *replica) establish() {
	r.tenure.established = true
	ctx, former, ended := r.tenure.ctx, r.leadEnded, make(chan struct{})
	r.leadEnded = ended
	r.host.tasks.Go(func() {
		defer close(ended)
		if former != nil {
			<-former
		}
		r.host.cfg.Lead(ctx, r.group)
	})
}

func (r *replica) endTenure() {
	h, t := r.host, r.tenure
	if t == nil {
		return
	}
	r.tenure = nil
	t.end()
	r.track(ErrNotLeader, t.queued...)
	release(t.waiting, ErrNotLeader)
	release(t.asked, ErrNotLeader)
	if len(r.proposed) > 0 {
		h.after(doubtAfter, func() { r.abandon(func(p *proposal) bool { return p.term <= t.term }, ErrInDoubt) })
	}
	r.notifyAll(replicationv1.RaftNotice_RAFT_NOTICE_NOT_LEADING, t.term)
	h.metrics.leaders.Add(h.life, -1)
	h.cfg.Logger.Debug("no longer leading a vnode", "vnode", r.vnode, "term", t.term)
}

// serve does a leader's work for this turn.
func (r *replica) serve() {
	t := r.tenure
	if t.established {
		r.serveReads()
		// A replica that is on its way out leaves the rest of the swap to its successor.
		if r.host.retiring || !roster.Stays(r.roster.Replica(r.id)) {
			r.abdicate()
		} else {
			r.doChore()
		}
	}
	if len(t.queued) > 0 && !r.transferring() {
		r.submit()
	}
}

// doChore finishes a change of members, whichever leader began it.
func (r *replica) doChore() {
	t, body := r.tenure, r.roster.Chore()
	if body == nil || t.chore != nil || r.applied < r.rosterIndex {
		return
	}
	p, err := r.group.newProposal(body)
	r.host.check(err)
	t.chore = p
	r.propose(p)
	r.host.tasks.Go(func() {
		var retryAfter time.Duration
		select {
		case o := <-p.done:
			if o.err != nil {
				retryAfter = choreRetry
			}
		case <-t.ctx.Done():
			return
		}
		r.host.after(retryAfter, func() {
			t.chore = nil
			r.touch()
		})
	})
}

// announceRoster is what a leader owes the others after the roster has changed.
func (r *replica) announceRoster(former roster.Roster, reconfigured bool) {
	if r.tenure == nil {
		return
	}
	if reconfigured {
		r.prompt(raftpb.MsgBeat) // finds out what a new learner needs
	}
	for _, m := range former.Members() {
		if r.roster.Removed(m.Replica) {
			r.host.tellRemoved(m.Node, r.vnode, m.Replica, r.roster)
		}
	}
}
