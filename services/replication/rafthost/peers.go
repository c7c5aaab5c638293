package rafthost

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// up reports whether this node and node hear each other.
func (h *Host) up(node string) bool { return node == h.cfg.Node || h.peers[node].Up }

// fit reports whether node is up and willing to lead.
func (h *Host) fit(node string) bool {
	if node == h.cfg.Node {
		return !h.retiring && !h.stalled.Load()
	}
	return h.peers[node].Up && !h.peers[node].Unfit
}

func (h *Host) announceFitness() {
	h.transport.SetUnfit(!h.fit(h.cfg.Node))
	for _, r := range h.replicas {
		r.hasten()
	}
}

// followPeers tells the groups of the nodes that have gone up or down.
func (h *Host) followPeers() {
	for node, peer := range h.transport.TakeChanges() {
		former := h.peers[node]
		if h.peers[node] = peer; !peer.Up {
			delete(h.peers, node)
		}
		for _, r := range h.replicas {
			r.peerChanged(node, former.Up && former.Session != peer.Session)
		}
	}
}

func (r *replica) peerChanged(node string, sessionEnded bool) {
	if sessionEnded && r.group.Leader() == node {
		r.forgetLeader()
	}
	m := r.roster.On(node)
	if m == nil {
		return
	}
	if r.tenure != nil && r.host.up(node) {
		// Messages may have been lost, so start over with this follower.
		r.raft.ReportUnreachable(m.Replica)
		r.prompt(raftpb.MsgBeat)
	}
	r.hasten()
}

// audit has one group, picked at random, check in with its peers. That bounds the life of any
// misunderstanding between idle replicas, at a cost that does not grow with their number.
func (h *Host) audit() {
	for _, r := range h.replicas {
		if status := r.raft.BasicStatus(); r.tenure != nil {
			r.prompt(raftpb.MsgBeat)
		} else if status.Lead != raft.None {
			r.notify(status.Lead, replicationv1.RaftNotice_RAFT_NOTICE_INQUIRY, status.GetTerm())
		}
		return
	}
}
