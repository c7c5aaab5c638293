package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
)

// The exit codes of `cluster status` and `cluster verify`.
const (
	exitDegraded    = 3
	exitUnavailable = 4
)

func (c *clusterCall) status(ctx context.Context) (*rebalancerv1.GetStatusResponse, error) {
	return rebalancerv1connect.NewStatusServiceClient(c.client).GetStatus(ctx, &rebalancerv1.GetStatusRequest{})
}

// watch asks for the status until done accepts one, which it returns.
func (c *clusterCall) watch(ctx context.Context, done func(*rebalancerv1.GetStatusResponse) bool) (*rebalancerv1.GetStatusResponse, error) {
	for {
		status, err := c.status(ctx)
		if err != nil || done(status) {
			return status, err
		}
		if !nextPoll(ctx) {
			return nil, ctx.Err()
		}
	}
}

func clusterStatusCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Tell whether the data is safe, and what is going on",
		Example: `  braid cluster status
  braid cluster status --wait 5m`,
		Long: `Tell whether the data is safe, and what is going on.

It exits with 0 when everything is available and fully replicated, with 3 when
the cluster is degraded, and with 4 when something is unavailable.`,
	}
	wait := cmd.Flags().Duration("wait", 0, "wait this long for the cluster to be healthy")
	cmd.RunE = onCluster(r, func(ctx context.Context, c *clusterCall) error {
		deadline := time.Now().Add(*wait)
		status, err := c.watch(ctx, func(s *rebalancerv1.GetStatusResponse) bool {
			return s.GetHealth() == rebalancerv1.Health_HEALTH_HEALTHY || !time.Now().Before(deadline)
		})
		if err == nil {
			err = c.print(cmd, status, func(t *table) { printClusterStatus(t, status) })
		}
		switch {
		case err != nil || status.GetHealth() == rebalancerv1.Health_HEALTH_HEALTHY:
			return err
		case status.GetHealth() == rebalancerv1.Health_HEALTH_DEGRADED:
			return &exitError{code: exitDegraded}
		}
		return &exitError{code: exitUnavailable}
	})
	return cmd
}

func printClusterStatus(t *table, status *rebalancerv1.GetStatusResponse) {
	switch health := status.GetHealth(); {
	case status.GetClusterId() == "":
		t.line("Not formed: there is no data yet.")
	case health == rebalancerv1.Health_HEALTH_HEALTHY:
		t.line("Healthy: everything is available and fully replicated.")
	case health == rebalancerv1.Health_HEALTH_DEGRADED:
		t.line("Degraded: everything is available, but with less protection than it should have.")
	default:
		t.line("Unavailable: some data cannot be read or written.")
	}
	if status.GetClusterId() != "" {
		contents, vnodes := status.GetContents(), english.Plural(len(status.GetVnodes()), "vnode", "")
		if slices.ContainsFunc(status.GetVnodes(), func(v *rebalancerv1.VnodeSummary) bool { return v.GetContents() == nil }) {
			vnodes = "those vnodes that answered"
		}
		t.line("")
		t.row("Cluster", fmt.Sprintf("%s, ring version %d, lease held by %s",
			status.GetClusterId(), status.GetRingVersion(), cmp.Or(status.GetHolder(), "nobody")))
		t.row("Data", fmt.Sprintf("%s in %s of %s, on %s", humanize.IBytes(contents.GetBytes()),
			english.Plural(int(contents.GetSegments()), "segment", ""), english.Plural(int(contents.GetTopics()), "topic", ""), vnodes))
		t.row("Policy", placement.PolicyFromProto(status.GetSettings().GetTopicPolicy()))
	}

	t.line("")
	t.row("NODE", "STATE", "VNODES", "LEADS", "SEGMENTS", "STORED", "FREE", "ATTRIBUTES")
	for _, n := range status.GetNodes() {
		state, free := "down", "-"
		if n.GetUp() {
			state, free = "up", humanize.IBytes(n.GetDiskFreeBytes())
		}
		if n.GetState() != topologyv1.NodeState_NODE_STATE_ACTIVE {
			state += ", " + enumWord(n.GetState())
		}
		t.row(n.GetName(), state, n.GetVnodeReplicas(), n.GetVnodesLed(), n.GetSegmentCopies(),
			humanize.IBytes(n.GetBytes()), free, attributeList(n.GetAttributes()))
	}

	for i, finding := range status.GetFindings() {
		if i == 0 {
			t.line("")
		}
		label := "note"
		if finding.GetHealth() != rebalancerv1.Health_HEALTH_HEALTHY {
			label = enumWord(finding.GetHealth())
		}
		t.row(label+":", finding.GetMessage())
		if finding.GetCommand() != "" {
			t.row("", "$ "+finding.GetCommand())
		}
	}
}

func (c *clusterCall) membership() membershipv1connect.MembershipServiceClient {
	return membershipv1connect.NewMembershipServiceClient(c.client)
}

func clusterMembersCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "members",
		Short: "List the processes of the cluster, as one of them sees it",
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			res, err := c.membership().ListMembers(ctx, &membershipv1.ListMembersRequest{})
			if err != nil {
				return err
			}
			return c.print(c.cmd, res, func(t *table) {
				t.row("NAME", "ID", "STATUS", "ADDRESS", "SERVICES", "VERSION", "ATTRIBUTES")
				for _, m := range res.GetMembers() {
					var services []string
					for _, service := range m.GetServices() {
						services = append(services, enumWord(service))
					}
					status := enumWord(m.GetStatus())
					if m.GetLeft() {
						status = "left"
					}
					t.row(m.GetName(), m.GetId(), status, m.GetPeerAddress(), strings.Join(services, ","), m.GetVersion(), attributeList(m.GetAttributes()))
				}
			})
		}),
	}
}

func clusterRingCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "ring",
		Short: "Show each vnode's arc of the topic names, and its nodes",
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			res, err := topologyv1connect.NewTopologyServiceClient(c.client).GetTopology(ctx, &topologyv1.GetTopologyRequest{})
			if err != nil {
				return err
			}
			current, err := ring.FromProto(res.GetTopology())
			if err != nil {
				return err
			}
			names := map[string]string{}
			for _, n := range current.Nodes() {
				names[n.ID] = n.Name
			}
			return c.print(c.cmd, res, func(t *table) {
				t.line("Cluster %s, version %d, epoch %d, etcd %s\n", current.ClusterID(), current.Version(), current.Epoch().Counter, current.Etcd())
				t.row("VNODE", "ARC", "NODES")
				for _, v := range current.Vnodes() {
					t.row(v.ID, v.Arc, nodeList(names, v.Nodes...))
				}
				if split, ok := current.Pending(); ok {
					t.line("\nVnode %d is giving %s to the new vnode %d.", split.Source, split.Target.Arc, split.Target.ID)
				}
			})
		}),
	}
}
