package rafthost

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

const (
	// stagger separates the campaigns of voters of successive rank. Campaigning together would
	// split the vote.
	stagger = 15 * time.Millisecond
	// The pause between attempts doubles, so that it outgrows the delay of any disk or network.
	firstRetry     = 50 * time.Millisecond
	retryDoublings = 6
)

// search is a replica's effort to find or become a leader.
type search struct {
	timer    *time.Timer // nil while a leader is known
	due      bool        // the timer has run out
	attempts int
	// engaged is set once it has asked for a vote or given one: an election may be under way.
	engaged bool
	// summons is a leader's request to take over, which raft would drop if stepped too early.
	summons *raftpb.Message
}

// reviewLeader gives up a leader that cannot lead, this replica included, and looks for another.
func (r *replica) reviewLeader() {
	h, status := r.host, r.raft.BasicStatus()
	switch {
	case status.Lead == r.id && r.mustResign():
		// The first check forgets who has answered, and the second finds that nobody has.
		r.prompt(raftpb.MsgCheckQuorum)
		r.prompt(raftpb.MsgCheckQuorum)
		status = r.raft.BasicStatus()
	case status.Lead != raft.None && !h.up(r.nodeOf(status.Lead)):
		r.forgetLeader()
		status.Lead = raft.None
	}

	if r.tenure != nil && (status.Lead != r.id || status.GetTerm() != r.tenure.term) {
		r.endTenure()
	}
	if r.tenure == nil && status.Lead == r.id {
		r.beginTenure(status.GetTerm())
	}
	if leader := r.nodeOf(status.Lead); leader != r.group.Leader() {
		r.group.leader.Store(&leader)
	}

	// Raft refuses to campaign while a committed change of members may be unapplied.
	caughtUp := r.applied >= status.GetCommit()
	switch s := &r.search; {
	case s.summons != nil && caughtUp:
		if h.fit(h.cfg.Node) {
			r.step(s.summons)
		}
		s.summons = nil
	case status.Lead != raft.None:
		r.endSearch()
	case s.timer == nil:
		r.schedule(0)
	case s.due && caughtUp && r.writes == 0:
		r.campaign(status.GetTerm())
	}
}

// mustResign reports whether the leader is cut off from a quorum, or is held up by its own disk
// while the others could go on without it.
func (r *replica) mustResign() bool {
	h := r.host
	return !r.roster.Quorum(h.up) || h.stalled.Load() && r.roster.Quorum(h.fit)
}

func (r *replica) forgetLeader() {
	r.host.check(r.raft.ForgetLeader())
	r.touch()
}

func (r *replica) campaign(term uint64) {
	h, s := r.host, &r.search
	able := roster.Votes(r.roster.Replica(r.id)) && h.fit(h.cfg.Node) && r.roster.Quorum(h.up)
	if able {
		s.engaged = true
		h.check(r.raft.Campaign())
	}
	if !able || s.attempts > 0 {
		r.notifyAll(replicationv1.RaftNotice_RAFT_NOTICE_INQUIRY, term)
		r.askSuccessors()
	}
	r.schedule(s.retry())
	s.attempts++
}

// askSuccessors turns to the nodes that the ring names and this replica does not know. If all
// the members that it knows have been replaced too, only they can tell it of its removal.
// The inquiry names no replica, so that is the one answer it can get.
func (r *replica) askSuccessors() {
	for _, node := range r.host.cfg.Locate(r.vnode) {
		if r.roster.On(node) == nil && node != r.host.cfg.Node {
			e := r.envelopeTo(0)
			e.Body = &replicationv1.RaftEnvelope_Notice{Notice: replicationv1.RaftNotice_RAFT_NOTICE_INQUIRY}
			r.host.mail(node, e)
		}
	}
}

// noteVote sees each answer as it leaves the replica, and gives way to whoever gets its vote.
func (r *replica) noteVote(response *raftpb.Message) {
	kind, s := response.GetType(), &r.search
	switch {
	case s.timer == nil || kind != raftpb.MsgVoteResp && kind != raftpb.MsgPreVoteResp:
	case !response.GetReject():
		s.engaged = true
		r.schedule(s.retry())
	case kind == raftpb.MsgPreVoteResp && s.attempts > 1 && r.raft.BasicStatus().RaftState != raft.StateCandidate:
		// Another has lost the leader too, and this replica has the better log.
		r.schedule(stagger)
	}
}

// hasten restarts the search, if there is one, because its prospects have changed.
func (r *replica) hasten() {
	r.touch()
	s := &r.search
	if s.timer == nil {
		return
	}
	if s.attempts = 0; s.engaged {
		r.schedule(s.retry())
	} else {
		r.schedule(0)
	}
}

// schedule sets the next attempt: after wait, and after the voters that rank before this one.
func (r *replica) schedule(wait time.Duration) {
	h, s := r.host, &r.search
	for _, m := range r.roster.Members() {
		if roster.Votes(m) && h.fit(m.Node) && r.precedes(m.Node, h.cfg.Node) {
			wait += stagger
		}
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	var timer *time.Timer
	timer = h.after(wait, func() {
		if s.timer == timer {
			s.due = true
			r.touch()
		}
	})
	s.timer, s.due = timer, false
}

func (r *replica) endSearch() {
	if s := &r.search; s.timer != nil {
		s.timer.Stop()
		*s = search{summons: s.summons}
	}
}

func (s *search) retry() time.Duration { return firstRetry << min(s.attempts, retryDoublings) }

// precedes ranks nodes, in an order that differs by vnode so that leaders spread.
func (r *replica) precedes(a, b string) bool {
	rank := func(node string) uint64 {
		return keyspace.Hash(append([]byte(node), byte(r.vnode), byte(r.vnode>>8)))
	}
	return rank(a) < rank(b)
}
