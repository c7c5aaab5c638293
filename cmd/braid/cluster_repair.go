package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/render"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
)

func clusterVerifyCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Check every stored copy against its checksums",
		Long: `Have every node check its copies against their checksums. What is damaged gets
repaired from the other replicas. It exits with 3 if a copy was damaged or a
node could not be checked.`,
		Example: "  braid cluster verify",
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
			results, err := c.Verify(cmd.Context())
			if err != nil {
				return err
			}
			if err := r.print(cmd, results, func(t *render.Table) { t.Verifications(results) }); err != nil {
				return err
			}
			if slices.ContainsFunc(results, operator.Verification.Failed) {
				return &exitError{code: exitDegraded}
			}
			return nil
		}),
	}
}

func clusterAdoptCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt [NODE]",
		Short: "Move the ring to another etcd",
		Long: `Move the ring to another etcd: after the host of an embedded one is lost, or to
go from embedded to external. First start a node with --join and the new --etcd.
Name that node if the former etcd is still in use. Rebalancers on the former etcd
stand down, now or whenever they return.`,
		Example: "  braid cluster adopt n4",
		Args:    cobra.MaximumNArgs(1),
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
			res, err := c.Adopt(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			return r.report(cmd, res, "The ring is in etcd %s, where %s holds the lease.", res.GetEtcdId(), res.GetHolder())
		}),
	}
	r.retries(cmd)
	return cmd
}

func clusterRecoverCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "recover [NODE...]",
		Short:   "Give up on nodes that held a majority, and carry on from the survivors",
		Example: `  braid cluster recover n2 n3 --dry-run`,
		Long: `Give up on nodes that are gone for good, where they held the majority of a vnode
or of an open segment, or every copy of a sealed one. This can lose acknowledged
records, so it first lists what is at stake. If a node can be started again, do
that instead. With no NODE, it gives up only on records that are damaged on every
replica.`,
		Args: cobra.ArbitraryArgs,
	}
	confirm := confirmFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "only list what would be given up")
	cmd.RunE = r.connected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
		res, err := c.Rebalancer().Recover(cmd.Context(), &rebalancerv1.RecoverRequest{Nodes: args})
		if err != nil {
			return err
		}
		if *dryRun || !r.json() {
			if err := r.print(cmd, res, func(t *render.Table) { t.Stakes(res) }); err != nil || *dryRun {
				return err
			}
		}
		question := "Remove " + strings.Join(args, ", ") + " for good, and give up what only they hold"
		if len(args) == 0 {
			question = "Give up the records that no replica holds intact"
		}
		if err := confirm.ask(cmd, question); err != nil {
			return err
		}
		if res, err = c.Rebalancer().Recover(cmd.Context(), &rebalancerv1.RecoverRequest{Nodes: args, Confirm: true}); err != nil {
			return err
		}
		return r.print(cmd, res, func(t *render.Table) {
			t.Line("\nRecovered. Replicas are rebuilt as soon as there are enough nodes: see `braid cluster status`.")
			t.Losses(res)
		})
	})
	return cmd
}
