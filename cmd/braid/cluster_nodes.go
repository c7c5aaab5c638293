package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/render"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
)

func clusterAttrCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:     "attr NODE KEY=VALUE...",
		Short:   "Set attributes of a running node; an empty value deletes one",
		Example: "  braid cluster attr n4 rack=b disk=",
		Args:    cobra.MinimumNArgs(2),
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
			request := &membershipv1.SetAttributesRequest{Node: args[0], Attributes: map[string]string{}}
			for _, pair := range args[1:] {
				switch key, value, ok := strings.Cut(pair, "="); {
				case !ok:
					return usageErrorf("%q is not KEY=VALUE", pair)
				case value == "":
					request.Remove = append(request.Remove, key)
				default:
					request.Attributes[key] = value
				}
			}
			res, err := c.Membership().SetAttributes(cmd.Context(), request)
			if err != nil {
				return err
			}
			return r.report(cmd, res, "%s has %s.", res.GetMember().GetName(), cmp.Or(render.Attributes(res.GetMember().GetAttributes()), "no attributes"))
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
	r.retries(cmd)
	cmd.RunE = r.connected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
		res, err := c.Drain(cmd.Context(), &rebalancerv1.DrainRequest{Node: args[0], Cancel: *cancel})
		switch {
		case err != nil:
			return err
		case *cancel:
			return r.report(cmd, res, "%s is active.", res.GetName())
		case *detach:
			return r.report(cmd, res, "%s is draining. `braid cluster status` shows what is left.", res.GetName())
		}
		if err := c.AwaitDrain(cmd.Context(), res); err != nil {
			return err
		}
		return r.report(cmd, res, "%s is drained. Retire it with `braid cluster remove %s`.", res.GetName(), args[0])
	})
	return cmd
}

func clusterRemoveCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove NODE",
		Short:   "Retire a drained or dead node for good, unless data or a quorum would be lost",
		Example: `  braid cluster drain n2 && braid cluster remove n2`,
		Args:    cobra.ExactArgs(1),
		RunE: r.connected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
			res, err := c.Remove(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return r.report(cmd, res, "%s is removed, so stop it if it runs. Its host can join again only with an empty data directory.", res.GetName())
		}),
	}
	r.retries(cmd)
	return cmd
}
