package status

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
)

type findings []*rebalancerv1.Finding

// add records a finding. The command is what follows "braid cluster".
func (f *findings) add(health rebalancerv1.Health, command, format string, args ...any) {
	if command != "" {
		command = "braid cluster " + command
	}
	*f = append(*f, &rebalancerv1.Finding{Health: health, Message: fmt.Sprintf(format, args...), Command: command})
}

// count gives "1 vnode has" or "2 vnodes have".
func count[N int | uint32 | uint64](n N, singular, plural string) string {
	return english.Plural(int(n), singular, plural)
}

func (e evidence) findings(res *rebalancerv1.GetStatusResponse) findings {
	var f findings
	switch {
	case e.Ring.IsZero():
		f.add(unavailable, "init", "The cluster is not formed.")
	case e.Ring.Forming():
		f.add(unavailable, "init", "The cluster is being formed, and needs a rebalancer and a majority of each vnode's first nodes. If they are gone for good, start again with empty data directories and an empty etcd.")
	default:
		for _, n := range res.GetNodes() {
			e.judgeNode(&f, n, len(e.reports) < len(e.Groups) || res.GetContents().GetUnavailableSegments() > 0)
		}
		e.judgeData(&f, res)
		e.judgeWork(&f, res)
		e.judgeControlPlane(&f)
	}
	return f
}

func (e evidence) judgeData(f *findings, res *rebalancerv1.GetStatusResponse) {
	// Recovery destroys data, so it is offered only beside the better remedy. It asks before it acts.
	remedy, command := "", "status"
	var down []string
	for _, n := range res.GetNodes() {
		if !n.GetUp() {
			down = append(down, e.Handle(n.GetId()))
		}
	}
	if len(down) > 0 {
		remedy, command = " Start the nodes that are down. Only if they are gone for good:", "recover "+strings.Join(down, " ")
	}
	if n := len(e.Groups) - len(e.reports); n > 0 {
		f.add(unavailable, command, "The topics of %s cannot be reached, for want of a leader.%s", count(n, "vnode", ""), remedy)
	}
	contents := res.GetContents()
	if n := contents.GetUnavailableSegments(); n > 0 {
		if len(down) == 0 {
			remedy, command = " Every node is up, so no copy is whole. To see what can be kept:", "recover --dry-run"
		}
		f.add(unavailable, command, "%s unavailable.%s", count(n, "segment is", "segments are"), remedy)
	}

	var short, misplaced int
	for _, g := range e.Groups {
		if e.reports[g.Vnode] != nil && e.short(g) {
			short++
		} else if e.misplaced(g) {
			misplaced++
		}
	}
	if short > 0 {
		f.add(degraded, "plan", "%s fewer than %d replicas up.", count(short, "vnode has", "vnodes have"), e.Ring.Settings().VnodePolicy.Replicas)
	}
	if misplaced > 0 {
		f.add(degraded, "plan", "%s the vnode policy.", count(misplaced, "vnode breaks", "vnodes break"))
	}
	if n := contents.GetUnderReplicatedSegments(); n > 0 {
		f.add(degraded, "", "%s too few copies on live nodes.", count(n, "segment has", "segments have"))
	}
	if n := contents.GetMisplacedSegments(); n > 0 {
		f.add(degraded, "policy", "%s misplaced, and will move once there are nodes that meet the policy.", count(n, "segment is", "segments are"))
	}
}

// misplaced leaves the number of voters to short.
func (e evidence) misplaced(g rebalance.Group) bool {
	var replicas []placement.Node
	for _, n := range e.Nodes {
		if slices.Contains(g.Voters, n.ID) {
			replicas = append(replicas, placement.Node{ID: n.ID, Attributes: n.Attributes})
		}
	}
	violations := placement.Check(replicas, e.Ring.Settings().VnodePolicy)
	return slices.Contains(violations, placement.MissingAttribute) || slices.Contains(violations, placement.TooFewDomains)
}

func (e evidence) judgeNode(f *findings, n *rebalancerv1.NodeSummary, outage bool) {
	name, handle := n.GetName(), e.Handle(n.GetId())
	holdings := count(n.GetVnodeReplicas(), "vnode replica", "") + " and " + count(n.GetSegmentCopies(), "segment copy", "segment copies")
	empty := n.GetVnodeReplicas() == 0 && n.GetSegmentCopies() == 0
	removed := n.GetState() == topologyv1.NodeState_NODE_STATE_REMOVED
	switch {
	case removed && empty && e.holder() == n.GetId() && e.leases[n.GetId()].GetEtcdMembers() < 2:
		f.add(healthy, "", "%s has been removed, but holds the lease. If it embeds etcd, `braid cluster adopt` another before stopping it.", name)
	case removed && empty:
		f.add(healthy, "", "%s has been removed and still runs. Stop it; to use it again, empty its data directory.", name)
	case removed:
		f.add(healthy, "plan", "%s has been removed, and %s are yet to be rebuilt. That needs enough other nodes.", name, holdings)
	case n.GetDrained():
		f.add(healthy, "remove "+handle, "%s is drained.", name)
	case !n.GetUp() && outage:
		f.add(degraded, "", "%s is down.", name)
	case !n.GetUp() && empty:
		f.add(healthy, "remove "+handle, "%s is down, and holds nothing.", name)
	case !n.GetUp():
		f.add(degraded, "remove "+handle, "%s is down. Start it, or if it is gone for good:", name)
	case n.GetState() == topologyv1.NodeState_NODE_STATE_DRAINING:
		f.add(healthy, "", "%s is draining: %s are left.", name, holdings)
	}
	if removed {
		return // nothing relies on its disk, and nothing mends it
	}
	if n.GetTrouble() != "" {
		f.add(degraded, "drain "+handle, "%s takes no writes: %s. Mend that, or:", name, n.GetTrouble())
	}
	if damaged := e.disks[n.GetId()].GetDamagedCopies(); damaged > 0 {
		f.add(degraded, "recover --dry-run", "%s has %s waiting for repair. If that lasts, no replica is whole and readers stop there:", name,
			count(damaged, "damaged copy", "damaged copies"))
	}
}

func (e evidence) judgeWork(f *findings, res *rebalancerv1.GetStatusResponse) {
	settings, moves := e.Ring.Settings(), count(res.GetPlannedMoves(), "vnode move is", "vnode moves are")
	switch {
	case settings.Paused:
		f.add(healthy, "resume", "Automatic moves and replacement are paused; %s planned.", moves)
	case len(e.plan.Blocked) > 0:
		f.add(healthy, "plan", "%s planned, %d of them blocked.", moves, len(e.plan.Blocked))
	case len(e.plan.Changes) > 0:
		f.add(healthy, "plan", "%s planned, to be made automatically.", moves)
	}
	if len(e.Groups) < settings.TargetVnodes {
		f.add(healthy, "", "The ring is growing from %d to %d vnodes.", len(e.Groups), settings.TargetVnodes)
	}
	active := 0
	for _, n := range e.Nodes {
		if n.Up && n.State == ring.Active {
			active++
		}
	}
	if min(settings.VnodePolicy.Replicas, settings.TopicPolicy.Replicas) == 1 {
		command := ""
		if active >= 3 {
			command = "policy --replicas 3"
		}
		f.add(healthy, command, "With one replica, a lost disk loses data.")
	}
}

// judgeControlPlane only warns: the data is served without it.
func (e evidence) judgeControlPlane(f *findings) {
	var own, other []string // rebalancers, by whether they use the ring's etcd
	for _, node := range slices.Sorted(maps.Keys(e.leases)) {
		if e.leases[node].GetEtcdId() == e.Ring.Etcd() {
			own = append(own, node)
		} else {
			other = append(other, node)
		}
	}
	const consequence = "Reads and writes go on, but no vnode moves and no node is replaced."
	holder := e.holder()
	switch {
	case len(own) == 0 && len(other) > 0:
		f.add(healthy, "adopt "+e.memberName(other[0]), "No rebalancer can reach the ring's etcd. %s Start it, or move to another:", consequence)
	case len(own) == 0:
		f.add(healthy, "adopt", "No rebalancer is up with its etcd. %s Start them; or start a node with --join and --etcd, and then:", consequence)
	case holder == "":
		f.add(healthy, "status", "No rebalancer holds the lease just now.")
	default:
		if trouble := e.leases[holder].GetTrouble(); trouble != "" {
			f.add(healthy, "", "The lease holder is held up: %s.", trouble)
		}
		if weak := e.weakPoint(own, holder); weak != "" {
			f.add(healthy, "", "The control plane rests on one host: %s. The data does not depend on it.", weak)
		}
		for _, node := range other {
			f.add(healthy, "", "The rebalancer on %s uses another etcd than the ring's, and stands by.", e.memberName(node))
		}
	}
}

// weakPoint names a part of the control plane that one host would take with it.
func (e evidence) weakPoint(rebalancers []string, holder string) string {
	rebalancerHosts, topologyHosts := map[string]bool{}, map[string]bool{}
	for _, m := range e.members {
		host, _, _ := net.SplitHostPort(m.GetPeerAddress())
		if slices.Contains(rebalancers, m.GetId()) {
			rebalancerHosts[host] = true
		}
		if m.GetStatus() != membershipv1.Status_STATUS_DEAD && slices.Contains(m.GetServices(), membershipv1.Service_SERVICE_TOPOLOGY) {
			topologyHosts[host] = true
		}
	}
	switch {
	case e.leases[holder].GetEtcdMembers() < 2:
		return "etcd has one member"
	case len(rebalancerHosts) < 2:
		return "no other host has a rebalancer"
	case len(topologyHosts) < 2:
		return "no other host has a topology service"
	}
	return ""
}
