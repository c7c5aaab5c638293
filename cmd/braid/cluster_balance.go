package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/placement"
)

func printMoves(t *table, names map[string]string, title string, moves []*rebalancerv1.Move) {
	if len(moves) == 0 {
		return
	}
	t.line("%s:", title)
	t.row("", "VNODE", "ADD", "REMOVE", "WHY")
	for _, m := range moves {
		t.row("", m.GetVnode(), nodeList(names, m.GetAdd()...), nodeList(names, m.GetRemove()...), m.GetReason())
	}
}

func printTransfers(t *table, names map[string]string, title string, transfers []*rebalancerv1.Transfer) {
	if len(transfers) == 0 {
		return
	}
	t.line("%s:", title)
	t.row("", "VNODE", "FROM", "TO")
	for _, tr := range transfers {
		t.row("", tr.GetVnode(), nodeList(names, tr.GetFrom()), nodeList(names, tr.GetTo()))
	}
}

const nothingToMove = "Every vnode is where it belongs."

func clusterPlanCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "plan",
		Short: "Show which vnodes are to move, and why",
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			plan, err := c.Plan(ctx, &rebalancerv1.PlanRequest{})
			if err != nil {
				return err
			}
			return c.print(c.cmd, plan, func(t *table) {
				printMoves(t, plan.GetNodeNames(), "Moves", plan.GetMoves())
				printMoves(t, plan.GetNodeNames(), "Blocked", plan.GetBlocked())
				printTransfers(t, plan.GetNodeNames(), "Leadership to hand over", plan.GetTransfers())
				switch ready := len(plan.GetMoves()) + len(plan.GetTransfers()); {
				case ready > 0 && plan.GetPaused():
					t.line("Automatic moves are paused. Run `braid cluster apply`, or `braid cluster resume`.")
				case ready > 0:
					t.line("This will be done automatically. To do it now, run `braid cluster apply`.")
				case len(plan.GetBlocked()) == 0:
					t.line(nothingToMove)
				}
			})
		}),
	}
}

func clusterApplyCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "apply",
		Short: "Make the planned moves now; run it again to resume after a failure",
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			res, err := c.Apply(ctx, &rebalancerv1.ApplyRequest{})
			if err != nil {
				return err
			}
			err = c.print(c.cmd, res, func(t *table) {
				printMoves(t, res.GetNodeNames(), "Applied", res.GetApplied())
				printTransfers(t, res.GetNodeNames(), "Leadership handed over", res.GetTransferred())
				printMoves(t, res.GetNodeNames(), "Not applied", res.GetRemaining())
				if len(res.GetRemaining()) == 0 {
					t.line(nothingToMove)
				}
			})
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
		Use:   "pause",
		Short: "Stop moving vnodes and replacing dead nodes automatically",
		RunE:  setPaused(r, true, "Paused. Vnodes move only on `braid cluster apply`, and no node is replaced, until `braid cluster resume`."),
	}
}

func clusterResumeCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "Undo pause",
		RunE:  setPaused(r, false, "Vnodes move, and dead nodes are replaced, automatically."),
	}
}

func setPaused(r *remote, paused bool, outcome string) func(*cobra.Command, []string) error {
	return onCluster(r, func(ctx context.Context, c *clusterCall) error {
		res, err := c.SetPaused(ctx, &rebalancerv1.SetPausedRequest{Paused: paused})
		if err != nil {
			return err
		}
		return c.report(res, "%s", outcome)
	})
}

func clusterPolicyCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Show or change where replicas go",
		Long: `Show or change the placement policy of vnodes, and of topics that have none of
their own. Only the flags that are given change, and existing replicas follow.
'--require key=' drops a requirement.`,
		Example: `  braid cluster policy --replicas 3
  braid cluster policy --spread-by zone --min-domains 2 --hard
  braid cluster policy --for vnodes --require disk=ssd`,
	}
	flags := addPolicyFlags(cmd, placement.Policy{})
	scope := choiceFlag(cmd, "for", "", "which policy to change", "both", "vnodes", "topics")
	cmd.RunE = onCluster(r, func(ctx context.Context, c *clusterCall) error {
		var (
			res interface{ GetSettings() *topologyv1.Settings }
			err error
		)
		request := &rebalancerv1.SetPolicyRequest{}
		if scope.value != "topics" {
			request.Vnodes = flags.change()
		}
		if scope.value != "vnodes" {
			request.Topics = flags.change()
		}
		if flags.change() == nil {
			res, err = c.status(ctx)
		} else {
			res, err = c.SetPolicy(ctx, request)
		}
		if err != nil {
			return err
		}
		if res.GetSettings() == nil {
			return errors.New("the cluster is not formed yet: run `braid cluster init`")
		}
		return c.print(cmd, res.GetSettings(), func(t *table) {
			t.row("vnodes:", placement.PolicyFromProto(res.GetSettings().GetVnodePolicy()))
			t.row("topics:", placement.PolicyFromProto(res.GetSettings().GetTopicPolicy()))
		})
	})
	return cmd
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
	cmd.MarkFlagsOneRequired("vnodes", "abort")
	cmd.MarkFlagsMutuallyExclusive("vnodes", "abort")
	cmd.RunE = onCluster(r, func(ctx context.Context, c *clusterCall) error {
		if *abort {
			res, err := c.AbortReshard(ctx, &rebalancerv1.AbortReshardRequest{})
			if err != nil {
				return err
			}
			return c.report(res, "The ring stays at %s.", english.Plural(int(res.GetVnodes()), "vnode", ""))
		}
		res, err := c.Reshard(ctx, &rebalancerv1.ReshardRequest{Vnodes: *vnodes})
		if err != nil {
			return err
		}
		if *detach {
			return c.report(res, "The ring is growing from %d to %d vnodes.", res.GetVnodes(), *vnodes)
		}
		status, err := c.watch(ctx, func(s *rebalancerv1.GetStatusResponse) bool {
			if s.GetRingVersion() < res.GetRingVersion() {
				return false
			}
			c.progress("%d of %d vnodes%s", len(s.GetVnodes()), s.GetSettings().GetTargetVnodes(), holdUp(s))
			return len(s.GetVnodes()) >= int(s.GetSettings().GetTargetVnodes()) && !s.GetSplitting()
		})
		if err != nil {
			return err
		}
		if res.Vnodes = uint32(len(status.GetVnodes())); res.GetVnodes() < *vnodes {
			return fmt.Errorf("another command stopped the ring at %d vnodes", res.GetVnodes())
		}
		return c.report(res, "The ring has %s.", english.Plural(int(res.GetVnodes()), "vnode", ""))
	})
	return cmd
}

func detachFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("detach", false, "return at once; the work goes on either way, also after Ctrl-C")
}

// holdUp is a suffix for a progress line, which says why the work may not be advancing.
func holdUp(status *rebalancerv1.GetStatusResponse) string {
	switch {
	case status.GetHolder() == "":
		return " (waiting for a lease holder)"
	case status.GetTrouble() != "":
		return " (" + status.GetTrouble() + ")"
	}
	return ""
}
