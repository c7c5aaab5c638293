package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
)

// Status gives the verdict, the nodes and the findings.
func (t *Table) Status(status *rebalancerv1.GetStatusResponse) {
	switch health := status.GetHealth(); {
	case status.GetClusterId() == "":
		t.Line("Not formed: there is no data yet.")
	case health == rebalancerv1.Health_HEALTH_HEALTHY:
		t.Line("Healthy: everything is available and fully replicated.")
	case health == rebalancerv1.Health_HEALTH_DEGRADED:
		t.Line("Degraded: everything is available, but with less protection than it should have.")
	default:
		t.Line("Unavailable: some data cannot be read or written.")
	}
	if status.GetClusterId() != "" {
		contents, vnodes := status.GetContents(), english.Plural(len(status.GetVnodes()), "vnode", "")
		if slices.ContainsFunc(status.GetVnodes(), func(v *rebalancerv1.VnodeSummary) bool { return v.GetContents() == nil }) {
			vnodes = "those vnodes that answered"
		}
		t.Line("")
		t.Row("Cluster", fmt.Sprintf("%s, ring version %d, lease held by %s",
			status.GetClusterId(), status.GetRingVersion(), cmp.Or(status.GetHolder(), "nobody")))
		t.Row("Data", fmt.Sprintf("%s in %s of %s, on %s", humanize.IBytes(contents.GetBytes()),
			english.Plural(int(contents.GetSegments()), "segment", ""), english.Plural(int(contents.GetTopics()), "topic", ""), vnodes))
		t.Row("Policy", placement.PolicyFromProto(status.GetSettings().GetTopicPolicy()))
	}

	t.Line("")
	t.Row("NODE", "STATE", "VNODES", "LEADS", "SEGMENTS", "STORED", "FREE", "ATTRIBUTES")
	for _, n := range status.GetNodes() {
		state, free := "down", "-"
		if n.GetUp() {
			state, free = "up", humanize.IBytes(n.GetDiskFreeBytes())
		}
		if n.GetState() != topologyv1.NodeState_NODE_STATE_ACTIVE {
			state += ", " + enumWord(n.GetState())
		}
		t.Row(n.GetName(), state, n.GetVnodeReplicas(), n.GetVnodesLed(), n.GetSegmentCopies(),
			humanize.IBytes(n.GetBytes()), free, Attributes(n.GetAttributes()))
	}

	for i, finding := range status.GetFindings() {
		if i == 0 {
			t.Line("")
		}
		label := "note"
		if finding.GetHealth() != rebalancerv1.Health_HEALTH_HEALTHY {
			label = enumWord(finding.GetHealth())
		}
		t.Row(label+":", finding.GetMessage())
		if finding.GetCommand() != "" {
			t.Row("", "$ "+finding.GetCommand())
		}
	}
}

// Members lists processes.
func (t *Table) Members(members []*membershipv1.Member) {
	t.Row("NAME", "ID", "STATUS", "ADDRESS", "SERVICES", "VERSION", "ATTRIBUTES")
	for _, m := range members {
		var services []string
		for _, service := range m.GetServices() {
			services = append(services, enumWord(service))
		}
		status := enumWord(m.GetStatus())
		if m.GetLeft() {
			status = "left"
		}
		t.Row(m.GetName(), m.GetId(), status, m.GetPeerAddress(), strings.Join(services, ","), m.GetVersion(), Attributes(m.GetAttributes()))
	}
}

// Ring lists the vnodes, and a pending split.
func (t *Table) Ring(current ring.Topology) {
	names := map[string]string{}
	for _, n := range current.Nodes() {
		names[n.ID] = n.Name
	}
	t.Line("Cluster %s, version %d, epoch %d, etcd %s\n", current.ClusterID(), current.Version(), current.Epoch().Counter, current.Etcd())
	t.Row("VNODE", "ARC", "NODES")
	for _, v := range current.Vnodes() {
		t.Row(v.ID, v.Arc, nodeList(names, v.Nodes...))
	}
	if split, ok := current.Pending(); ok {
		t.Line("\nVnode %d is giving %s to the new vnode %d.", split.Source, split.Target.Arc, split.Target.ID)
	}
}
