package rafthost

import (
	"cmp"
	"context"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

const (
	// caughtUpEntries is how far behind a follower may be that merely has entries in flight.
	caughtUpEntries = 512
	viewTimeout     = time.Second
)

// describer serves VnodeService.
type describer struct{ *Host }

func (d describer) ListVnodes(ctx context.Context, req *replicationv1.ListVnodesRequest) (*replicationv1.ListVnodesResponse, error) {
	wanted := slices.Compact(slices.Sorted(slices.Values(req.Vnodes)))
	var statuses []*replicationv1.VnodeStatus
	err := d.call(ctx, func() error {
		if len(wanted) == 0 {
			for _, r := range d.replicas {
				statuses = append(statuses, r.status())
			}
		}
		for _, vnode := range wanted {
			if r := d.replicas[vnode]; r != nil {
				statuses = append(statuses, r.status())
			}
		}
		return nil
	})
	if err != nil {
		return nil, verdict(err)
	}
	slices.SortFunc(statuses, func(a, b *replicationv1.VnodeStatus) int { return cmp.Compare(a.Vnode, b.Vnode) })
	return &replicationv1.ListVnodesResponse{Vnodes: statuses}, nil
}

func (d describer) DescribeVnode(ctx context.Context, req *replicationv1.DescribeVnodeRequest) (*replicationv1.DescribeVnodeResponse, error) {
	nodes := d.cfg.Locate(req.Vnode)
	var best *replicationv1.VnodeStatus
	asked := map[string]bool{"": true}
	for queue := append([]string{d.cfg.Node}, nodes...); len(queue) > 0; {
		node := queue[0]
		if queue = queue[1:]; asked[node] {
			continue
		}
		asked[node] = true
		view := d.view(ctx, node, req.Vnode)
		if view.GetLeader() == node {
			return &replicationv1.DescribeVnodeResponse{Status: view}, nil
		}
		best = cmp.Or(best, view)
		queue = slices.Insert(queue, 0, view.GetLeader())
	}
	switch {
	case best != nil:
		return &replicationv1.DescribeVnodeResponse{Status: best}, nil
	case len(nodes) > 0:
		return nil, connect.Errorf(connect.CodeUnavailable, "no replica of vnode %d answers: `braid cluster status` shows which nodes are down", req.Vnode)
	}
	return nil, connect.Errorf(connect.CodeNotFound, "there is no vnode %d: `braid cluster ring` lists them", req.Vnode)
}

// view returns node's view of a vnode, or nil if it gives none.
func (d describer) view(ctx context.Context, node string, vnode uint32) *replicationv1.VnodeStatus {
	ctx, cancel := context.WithTimeout(ctx, viewTimeout)
	defer cancel()
	list := d.ListVnodes
	if node != d.cfg.Node {
		client, err := d.cfg.Dial(rpc.Control, node)
		if err != nil {
			return nil
		}
		list = replicationv1connect.NewVnodeServiceClient(client).ListVnodes
	}
	res, err := list(ctx, &replicationv1.ListVnodesRequest{Vnodes: []uint32{vnode}})
	if err != nil || len(res.Vnodes) == 0 {
		return nil
	}
	return res.Vnodes[0]
}

func (r *replica) status() *replicationv1.VnodeStatus {
	basic, progress := r.raft.BasicStatus(), r.progress()
	lastTerm, _ := r.log.Term(r.written) // 0 while a snapshot is replacing the log
	status := &replicationv1.VnodeStatus{
		Vnode:        r.vnode,
		Node:         r.host.cfg.Node,
		Leader:       r.group.Leader(),
		Term:         basic.GetTerm(),
		CommitIndex:  basic.GetCommit(),
		AppliedIndex: r.applied,
		LastIndex:    r.written,
		LastTerm:     lastTerm,
		Serving:      r.group.restored.Load() && !r.dormant(),
		Epoch:        r.roster.Epoch().Proto(),
	}
	for _, m := range r.roster.Members() {
		status.Members = append(status.Members, &replicationv1.VnodeMember{
			Node:       m.Node,
			Replica:    m.Replica,
			Role:       m.Role,
			Reachable:  r.host.up(m.Node),
			MatchIndex: progress[m.Replica].Match,
			CaughtUp:   r.caughtUp(m, progress),
		})
	}
	return status
}

// progress is how far each member has got, by replica id. Only a leader knows.
func (r *replica) progress() map[uint64]tracker.Progress {
	if r.tenure == nil {
		return nil
	}
	all := map[uint64]tracker.Progress{}
	r.raft.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) { all[id] = progress })
	return all
}

func (r *replica) caughtUp(m *roster.Member, progress map[uint64]tracker.Progress) bool {
	p := progress[m.Replica]
	return r.host.up(m.Node) && p.State == tracker.StateReplicate && p.Match > 0 && p.Match+caughtUpEntries >= r.dispatched
}
