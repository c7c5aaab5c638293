package main

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/render"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
)

func clusterPlanCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "plan",
		Short:   "Show which vnodes are to move, and why",
		Example: "  braid cluster plan",
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
			plan, err := c.Rebalancer().Plan(cmd.Context(), &rebalancerv1.PlanRequest{})
			if err != nil {
				return err
			}
			return r.print(cmd, plan, func(t *render.Table) { t.Plan(plan) })
		}),
	}
}

func clusterApplyCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "apply",
		Short:   "Make the planned moves now; run it again to resume after a failure",
		Example: "  braid cluster plan && braid cluster apply",
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
			res, err := c.Apply(cmd.Context())
			if err != nil {
				return err
			}
			err = r.print(cmd, res, func(t *render.Table) { t.Applied(res) })
			switch {
			case res.GetFailure() != "":
				return fmt.Errorf("%s; run `braid cluster apply` again to resume", res.GetFailure())
			case len(res.GetRemaining()) > 0:
				return errors.New("some moves are blocked, for the reasons shown")
			}
			return err
		}),
	}
}

func clusterPauseCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "pause",
		Short:   "Stop moving vnodes and replacing dead nodes automatically",
		Example: "  braid cluster pause",
		RunE:    setPaused(r, true, "Paused. Vnodes move only on `braid cluster apply`, and no node is replaced, until `braid cluster resume`."),
	}
}

func clusterResumeCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "Undo pause",
		Example: "  braid cluster resume",
		RunE:    setPaused(r, false, "Vnodes move, and dead nodes are replaced, automatically."),
	}
}

func setPaused(r *remote, paused bool, outcome string) func(*cobra.Command, []string) error {
	return r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
		res, err := c.Rebalancer().SetPaused(cmd.Context(), &rebalancerv1.SetPausedRequest{Paused: paused})
		if err != nil {
			return err
		}
		return r.report(cmd, res, "%s", outcome)
	})
}

func clusterReshardCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reshard --vnodes N",
		Short: "Grow the ring by splitting vnodes while they serve",
		Example: `  braid cluster reshard --vnodes 32
  braid cluster reshard --abort`,
	}
	vnodes := cmd.Flags().Uint32("vnodes", 0, "how many vnodes to grow to")
	abort := cmd.Flags().Bool("abort", false, "stop growing, and abort the split in flight")
	detach := detachFlag(cmd)
	r.retries(cmd)
	cmd.MarkFlagsOneRequired("vnodes", "abort")
	cmd.MarkFlagsMutuallyExclusive("vnodes", "abort")
	cmd.RunE = r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
		if *abort {
			res, err := c.Rebalancer().AbortReshard(cmd.Context(), &rebalancerv1.AbortReshardRequest{})
			if err != nil {
				return err
			}
			return r.report(cmd, res, "The ring stays at %s.", english.Plural(int(res.GetVnodes()), "vnode", ""))
		}
		res, err := c.Reshard(cmd.Context(), *vnodes)
		if err != nil {
			return err
		}
		if *detach {
			return r.report(cmd, res, "The ring is growing from %d to %d vnodes.", res.GetVnodes(), *vnodes)
		}
		if res.Vnodes, err = c.AwaitReshard(cmd.Context(), res, *vnodes); err != nil {
			return err
		}
		return r.report(cmd, res, "The ring has %s.", english.Plural(int(res.GetVnodes()), "vnode", ""))
	})
	return cmd
}

func detachFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("detach", false, "return at once; the work goes on either way, also after Ctrl-C")
}
