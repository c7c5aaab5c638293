package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
)

// A coordinator walks all its segments for a report.
const reportTimeout = 5 * time.Second

// Survey is a picture of the storage nodes and the vnodes.
type Survey struct {
	Ring ring.Topology
	// Nodes are in order of name. One is up if it answered.
	Nodes []rebalance.Node
	// Groups has the live membership of each of the ring's vnodes, in token order.
	Groups []rebalance.Group
	// Views has, by vnode, each replica's own account, the most authoritative first. It includes
	// groups that the ring does not name.
	Views map[uint32][]*replicationv1.VnodeStatus

	dir  Directory
	byID map[string]rebalance.Node
}

// Take asks each live storage node about its replicas. The ring may be zero.
func Take(ctx context.Context, dir Directory, current ring.Topology) *Survey {
	answers, _ := Each(ctx, Patience, Hosts(dir, membershipv1.Service_SERVICE_REPLICATION),
		func(ctx context.Context, node string) (*replicationv1.ListVnodesResponse, error) {
			return replicationv1connect.NewVnodeServiceClient(Peer(dir, node)).ListVnodes(ctx, &replicationv1.ListVnodesRequest{})
		})
	s := &Survey{Ring: current, Views: map[uint32][]*replicationv1.VnodeStatus{}, dir: dir, byID: roster(dir, current)}
	for id, answer := range answers {
		s.byID[id] = rebalance.Node{Node: s.byID[id].Node, Up: true}
		for _, view := range answer.GetVnodes() {
			s.Views[view.GetVnode()] = append(s.Views[view.GetVnode()], view)
		}
	}
	s.Nodes = slices.SortedFunc(maps.Values(s.byID), func(a, b rebalance.Node) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	for _, views := range s.Views {
		slices.SortFunc(views, func(a, b *replicationv1.VnodeStatus) int { return -compareViews(a, b) })
	}
	for _, v := range current.Vnodes() {
		s.Groups = append(s.Groups, s.Group(v))
	}
	return s
}

// roster joins the ring's nodes with the live members, whose names and attributes are fresher.
func roster(dir Directory, current ring.Topology) map[string]rebalance.Node {
	nodes := map[string]rebalance.Node{}
	for _, n := range current.Nodes() {
		nodes[n.ID] = rebalance.Node{Node: n}
	}
	for _, m := range dir.Hosting(membershipv1.Service_SERVICE_REPLICATION) {
		nodes[m.GetId()] = rebalance.Node{ID: m.GetId(), Name: m.GetName(), State: current.State(m.GetId()), Attributes: m.GetAttributes()}
	}
	return nodes
}

// compareViews prefers a leader's view, and then the log that raft would elect.
func compareViews(a, b *replicationv1.VnodeStatus) int {
	leads := func(v *replicationv1.VnodeStatus) int {
		if v.GetLeader() == v.GetNode() {
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(leads(a), leads(b)), cmp.Compare(a.GetLastTerm(), b.GetLastTerm()),
		cmp.Compare(a.GetLastIndex(), b.GetLastIndex()), cmp.Compare(a.GetNode(), b.GetNode()))
}

// Group returns a vnode's live membership, or its placement when no replica answered.
func (s *Survey) Group(v ring.Vnode) rebalance.Group {
	if views := s.Views[v.ID]; len(views) > 0 && len(views[0].GetMembers()) > 0 {
		return GroupOf(views[0])
	}
	return rebalance.Group{Vnode: v.ID, Voters: v.Nodes}
}

// GroupOf reads one replica's view. It names a leader only if that replica is it.
func GroupOf(view *replicationv1.VnodeStatus) rebalance.Group {
	g := rebalance.Group{Vnode: view.GetVnode()}
	if view.GetLeader() == view.GetNode() {
		g.Leader = view.GetLeader()
	}
	for _, m := range view.GetMembers() {
		switch m.GetRole() {
		case replicationv1.VnodeRole_VNODE_ROLE_VOTER, replicationv1.VnodeRole_VNODE_ROLE_INCOMING:
			g.Voters = append(g.Voters, m.GetNode())
		case replicationv1.VnodeRole_VNODE_ROLE_LEARNER:
			g.Learners = append(g.Learners, m.GetNode())
		default: // on its way out, with nothing more to decide
		}
	}
	return g
}

// Up reports whether a node answered.
func (s *Survey) Up(id string) bool { return s.byID[id].Up }

// Name returns a node's name, or its id if it is unknown.
func (s *Survey) Name(id string) string { return cmp.Or(s.byID[id].Name, id) }

// Handle is how an operator can name a node: by name, unless another node shares that.
func (s *Survey) Handle(id string) string {
	for _, n := range s.Nodes {
		if n.ID != id && n.Name == s.Name(id) && n.State != ring.Removed {
			return id
		}
	}
	return s.Name(id)
}

// Names maps the id of every storage node to its name.
func (s *Survey) Names() map[string]string {
	names := make(map[string]string, len(s.Nodes))
	for _, n := range s.Nodes {
		names[n.ID] = n.Name
	}
	return names
}

// Plan plans under the ring's policy.
func (s *Survey) Plan() rebalance.Plan {
	return rebalance.NewPlan(s.Groups, s.Nodes, s.Ring.Settings().VnodePolicy)
}

// Reports asks each vnode's coordinator about its segments. Those that do not answer are left out.
func (s *Survey) Reports(ctx context.Context) map[uint32]*replicationv1.ReportVnodeResponse {
	leaders := map[uint32]string{}
	for _, g := range s.Groups {
		if g.Leader != "" {
			leaders[g.Vnode] = g.Leader
		}
	}
	reports, _ := Each(ctx, reportTimeout, slices.Collect(maps.Keys(leaders)),
		func(ctx context.Context, vnode uint32) (*replicationv1.ReportVnodeResponse, error) {
			return replicationv1connect.NewPeerCoordinatorServiceClient(Peer(s.dir, leaders[vnode])).
				ReportVnode(ctx, &replicationv1.ReportVnodeRequest{Vnode: vnode})
		})
	return reports
}

// Load is what a node holds.
type Load struct {
	Replicas, Led uint32
	Copies, Bytes uint64
	// Indispensable counts the segments that would be lost with the node.
	Indispensable uint64
}

// Empty reports whether nothing names the node.
func (l Load) Empty() bool { return l.Replicas == 0 && l.Copies == 0 }

// Loads sums up the groups and the reports by node id.
func (s *Survey) Loads(reports map[uint32]*replicationv1.ReportVnodeResponse) map[string]Load {
	loads := map[string]Load{}
	split, _ := s.Ring.Pending()
	for _, g := range append(slices.Clip(s.Groups), rebalance.Group{Voters: split.Target.Nodes}) {
		for _, id := range slices.Concat(g.Voters, g.Learners) {
			load := loads[id]
			load.Replicas++
			if id == g.Leader {
				load.Led++
			}
			loads[id] = load
		}
	}
	for _, report := range reports {
		for id, part := range report.GetNodes() {
			load := loads[id]
			load.Copies += part.GetCopies()
			if s.Up(id) {
				// Once it is removed it gets no more orders, and would keep these for good.
				load.Copies += part.GetRemovals()
			}
			load.Bytes += part.GetBytes()
			load.Indispensable += part.GetIndispensable()
			loads[id] = load
		}
	}
	return loads
}
