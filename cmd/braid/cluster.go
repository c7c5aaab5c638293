package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/rebalancer"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cluster", Short: "Form, inspect and reshape a cluster"}
	r := remoteFlags(cmd)
	cmd.AddCommand(
		clusterInitCommand(r), clusterStatusCommand(r), clusterMembersCommand(r), clusterRingCommand(r),
		clusterPlanCommand(r), clusterApplyCommand(r), clusterPauseCommand(r), clusterResumeCommand(r),
		clusterPolicyCommand(r), clusterAttrCommand(r), clusterReshardCommand(r),
		clusterDrainCommand(r), clusterRemoveCommand(r),
		clusterVerifyCommand(r), clusterAdoptCommand(r), clusterRecoverCommand(r),
	)
	for _, sub := range cmd.Commands() {
		if strings.Contains(sub.Use, "NODE") {
			sub.ValidArgsFunction = r.completeNode
		}
	}
	return cmd
}

func clusterInitCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Wait for enough nodes and form the cluster; harmless when repeated",
		Example: `  braid cluster init
  braid cluster init --nodes 5 --spread-by zone
  braid cluster init --replicas 1`,
	}
	policy := addPolicyFlags(cmd, placement.Policy{Replicas: rebalancer.DefaultReplicas, SpreadBy: rebalancer.DefaultSpreadBy})
	vnodes := cmd.Flags().Uint32("vnodes", rebalancer.DefaultVnodes, "how many raft groups share the topics' metadata")
	nodes := cmd.Flags().Uint32("nodes", 0, "wait for this many storage nodes, if that is more than --replicas")
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		// To the API, 0 means the default.
		if policy.replicas == 0 || *vnodes == 0 {
			return usageErrorf("--replicas and --vnodes must be at least 1")
		}
		r.timeout = *timeout
		return nil
	}
	cmd.RunE = r.unconnected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
		res, err := c.Init(cmd.Context(), &rebalancerv1.InitRequest{Policy: policy.policy().Proto(), Vnodes: *vnodes, Nodes: *nodes})
		if err != nil {
			return err
		}
		formed := res.GetTopology()
		outcome := "Formed cluster %s: %d vnodes, %s."
		if !res.GetCreated() {
			outcome = "Cluster %s is already formed: %d vnodes, %s."
		}
		return r.report(cmd, res, outcome, formed.GetClusterId(), len(formed.GetVnodes()), placement.PolicyFromProto(formed.GetSettings().GetTopicPolicy()))
	})
	return cmd
}
