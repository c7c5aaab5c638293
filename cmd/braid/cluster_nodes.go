package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

func clusterAttrCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "attr NODE KEY=VALUE...",
		Short:   "Set attributes of a running node; an empty value deletes one",
		Example: "  braid cluster attr n4 rack=b disk=",
		Args:    cobra.MinimumNArgs(2),
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			request := &membershipv1.SetAttributesRequest{Node: c.args[0], Attributes: map[string]string{}}
			for _, pair := range c.args[1:] {
				switch key, value, ok := strings.Cut(pair, "="); {
				case !ok:
					return usageErrorf("%q is not KEY=VALUE", pair)
				case value == "":
					request.Remove = append(request.Remove, key)
				default:
					request.Attributes[key] = value
				}
			}
			res, err := c.membership().SetAttributes(ctx, request)
			if err != nil {
				return err
			}
			return c.report(res, "%s has %s.", res.GetMember().GetName(), cmp.Or(attributeList(res.GetMember().GetAttributes()), "no attributes"))
		}),
	}
}

func clusterDrainCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move every vnode and segment off a node, which serves meanwhile",
		Example: `  braid cluster drain n2
  braid cluster drain n2 --cancel`,
		Args: cobra.ExactArgs(1),
	}
	cancel := cmd.Flags().Bool("cancel", false, "stop draining, and let the node take replicas again")
	detach := detachFlag(cmd)
	cmd.RunE = onCluster(r, func(ctx context.Context, c *clusterCall) error {
		res, err := c.Drain(ctx, &rebalancerv1.DrainRequest{Node: c.args[0], Cancel: *cancel})
		switch {
		case err != nil:
			return err
		case *cancel:
			return c.report(res, "%s is active.", res.GetName())
		case *detach:
			return c.report(res, "%s is draining. `braid cluster status` shows what is left.", res.GetName())
		}

		var node *rebalancerv1.NodeSummary
		if _, err := c.watch(ctx, func(s *rebalancerv1.GetStatusResponse) bool {
			if s.GetRingVersion() < res.GetRingVersion() {
				return false
			}
			node = nil
			for _, n := range s.GetNodes() {
				if n.GetId() == res.GetId() {
					node = n
				}
			}
			if node.GetDrained() || node.GetState() != topologyv1.NodeState_NODE_STATE_DRAINING {
				return true
			}
			why := holdUp(s)
			if s.GetSettings().GetPaused() && node.GetVnodeReplicas() > 0 {
				why = " (paused: run `braid cluster apply` or `braid cluster resume`)"
			}
			c.progress("left on %s: vnode replicas %d, segment copies %d, %s%s",
				res.GetName(), node.GetVnodeReplicas(), node.GetSegmentCopies(), humanize.IBytes(node.GetBytes()), why)
			return false
		}); err != nil {
			return err
		}
		if !node.GetDrained() {
			return fmt.Errorf("%s is no longer draining: the drain was cancelled, or the node was removed", res.GetName())
		}
		return c.report(res, "%s is drained. Retire it with `braid cluster remove %s`.", res.GetName(), c.args[0])
	})
	return cmd
}

func clusterRemoveCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "remove NODE",
		Short:   "Retire a drained or dead node for good, unless data or a quorum would be lost",
		Example: `  braid cluster drain n2 && braid cluster remove n2`,
		Args:    cobra.ExactArgs(1),
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			res, err := c.Remove(ctx, &rebalancerv1.RemoveRequest{Node: c.args[0]})
			if err != nil {
				return err
			}
			return c.report(res, "%s is removed, so stop it if it runs. Its host can join again only with an empty data directory.", res.GetName())
		}),
	}
}
