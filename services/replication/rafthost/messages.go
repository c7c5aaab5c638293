package rafthost

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost/resume"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

type envelope = replicationv1.RaftEnvelope

func (h *Host) mail(node string, e *envelope) {
	if node != "" && node != h.cfg.Node {
		h.outbox[node] = append(h.outbox[node], e)
	}
}

func (h *Host) tellRemoved(node string, vnode uint32, id uint64, proof roster.Roster) {
	h.mail(node, &envelope{Vnode: vnode, To: id, Body: &replicationv1.RaftEnvelope_Removed{Removed: proof.Proto()}})
}

func (r *replica) envelopeTo(id uint64) *envelope {
	return &envelope{Vnode: r.vnode, Origin: r.roster.Origin(), From: r.id, To: id}
}

func (r *replica) send(m *raftpb.Message) {
	encoded, err := proto.Marshal(m)
	r.host.check(err)
	e := r.envelopeTo(m.GetTo())
	e.Body = &replicationv1.RaftEnvelope_Raft{Raft: encoded}
	r.host.mail(r.nodeOf(e.To), e)
}

func (r *replica) notify(id uint64, notice replicationv1.RaftNotice, term uint64) {
	e := r.envelopeTo(id)
	e.Term, e.Body = term, &replicationv1.RaftEnvelope_Notice{Notice: notice}
	r.host.mail(r.nodeOf(id), e)
}

func (r *replica) notifyAll(notice replicationv1.RaftNotice, term uint64) {
	for _, m := range r.roster.Members() {
		r.notify(m.Replica, notice, term)
	}
}

// receive takes a frame of messages from node.
func (h *Host) receive(node string, envelopes []*envelope) {
	h.followPeers() // the frame may be the one that brought the node up
	for _, e := range envelopes {
		switch body := e.Body.(type) {
		case *replicationv1.RaftEnvelope_Raft:
			h.receiveRaft(node, e, body.Raft)
		case *replicationv1.RaftEnvelope_Notice:
			if r, _ := h.addressee(node, e, false); r != nil {
				r.heed(e, body.Notice)
			}
		case *replicationv1.RaftEnvelope_Removed:
			if r := h.replicas[e.Vnode]; r != nil {
				r.learnOfRemoval(roster.FromProto(body.Removed))
			}
		}
	}
}

func (h *Host) receiveRaft(node string, e *envelope, encoded []byte) {
	m := &raftpb.Message{}
	if proto.Unmarshal(encoded, m) != nil || !travels(m.GetType()) || m.GetFrom() != e.From || m.GetTerm() == 0 {
		h.cfg.Logger.Warn("dropping a malformed raft message", "peer", node, "vnode", e.Vnode)
		return
	}
	// A heartbeat's commit index is one that its addressee has reported as synced.
	var synced uint64
	if m.GetType() == raftpb.MsgHeartbeat {
		synced = m.GetCommit()
	}
	r, absent := h.addressee(node, e, m.GetType() == raftpb.MsgHeartbeat || m.GetType() == raftpb.MsgApp)
	switch {
	case absent && synced > 0, r != nil && synced > r.written && m.GetTerm() >= r.raft.BasicStatus().GetTerm():
		h.condemn(node)
	case absent:
		h.mail(node, &envelope{
			Vnode: e.Vnode, Origin: e.Origin, From: e.To, To: e.From,
			Body: &replicationv1.RaftEnvelope_Notice{Notice: replicationv1.RaftNotice_RAFT_NOTICE_ABSENT},
		})
	case r == nil:
	case r.writes > maxStalledWrites && h.stalled.Load() && m.GetType() != raftpb.MsgHeartbeat:
		// Its answer would only pile up. The leader starts over once this node is fit again.
	case m.GetType() == raftpb.MsgTimeoutNow:
		r.search.summons = m
		r.touch()
	default:
		r.step(m)
	}
}

// travels reports whether messages of this kind belong on the stream between nodes.
func travels(kind raftpb.MessageType) bool {
	switch kind {
	case raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp, raftpb.MsgTimeoutNow,
		raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgVote, raftpb.MsgVoteResp:
		return true
	}
	return false
}

// addressee returns the replica that should see e, if any. Absent means that a leader is writing
// to a replica that has never run here, and so may be started.
func (h *Host) addressee(node string, e *envelope, fromLeader bool) (_ *replica, absent bool) {
	r, known := h.replicas[e.Vnode], roster.FromProto(h.records[e.Vnode].GetTombstone())
	if r != nil {
		known = r.roster
	}
	switch {
	case known.Proto().GetDissolved(), known.Origin() == e.Origin && known.Removed(e.From):
		// Raft never sees what a removed replica sends, so that cannot disturb the group.
		h.tellRemoved(node, e.Vnode, e.From, known)
		return nil, false
	case r == nil:
	case known.Origin() != e.Origin:
		if !fromLeader || !r.pristine() {
			return nil, false
		}
		r.discard()
	case e.To > r.id:
		r.bury(r.roster) // the group gives a node a second replica only after removing its first
	case e.To == r.id:
		if r.roster.Replica(e.From) == nil {
			r.strangers[e.From] = node
		}
		return r, false
	}
	return nil, fromLeader && !resume.Registered(h.records[e.Vnode], e.To)
}

func (r *replica) heed(e *envelope, notice replicationv1.RaftNotice) {
	status := r.raft.BasicStatus()
	leading := status.Lead == r.id
	switch notice {
	case replicationv1.RaftNotice_RAFT_NOTICE_INQUIRY:
		if leading {
			r.prompt(raftpb.MsgBeat)
		} else {
			r.notify(e.From, replicationv1.RaftNotice_RAFT_NOTICE_NOT_LEADING, status.GetTerm())
		}
	case replicationv1.RaftNotice_RAFT_NOTICE_NOT_LEADING:
		if status.Lead == e.From && status.Lead != raft.None && e.Term >= status.GetTerm() {
			r.forgetLeader()
		}
	case replicationv1.RaftNotice_RAFT_NOTICE_ABSENT:
		if leading && r.progress()[e.From].Match == 0 {
			r.sendSnapshot(e.From)
		}
	}
}
