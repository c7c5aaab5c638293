package main

import (
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/render"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
)

// The exit codes of `cluster status` and `cluster verify`.
const (
	exitDegraded    = 3
	exitUnavailable = 4
)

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
	cmd.RunE = r.unconnected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
		status, err := c.AwaitHealth(cmd.Context(), *wait)
		if err == nil {
			err = r.print(cmd, status, func(t *render.Table) { t.Status(status) })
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

func clusterMembersCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "members",
		Short: "List the processes of the cluster, as one of them sees it",
		Example: `  braid cluster members
  braid cluster members -o json | jq -r '.members[].version'`,
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
			res, err := c.Membership().ListMembers(cmd.Context(), &membershipv1.ListMembersRequest{})
			if err != nil {
				return err
			}
			return r.print(cmd, res, func(t *render.Table) { t.Members(res.GetMembers()) })
		}),
	}
}

func clusterRingCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "ring",
		Short:   "Show each vnode's arc of the topic names, and its nodes",
		Example: "  braid cluster ring",
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
			res, err := c.Topology().GetTopology(cmd.Context(), &topologyv1.GetTopologyRequest{})
			if err != nil {
				return err
			}
			current, err := ring.FromProto(res.GetTopology())
			if err != nil {
				return err
			}
			return r.print(cmd, res, func(t *render.Table) { t.Ring(current) })
		}),
	}
}
