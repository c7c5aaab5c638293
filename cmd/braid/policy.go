package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/render"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/placement"
)

// policyFlags are the fields of a placement policy.
type policyFlags struct {
	flags      *pflag.FlagSet
	replicas   uint32
	spreadBy   string
	require    map[string]string
	minDomains uint32
	hard       bool
}

func addPolicyFlags(cmd *cobra.Command, defaults placement.Policy) *policyFlags {
	p := &policyFlags{flags: cmd.Flags()}
	p.flags.Uint32Var(&p.replicas, "replicas", uint32(defaults.Replicas), "how many copies to keep")
	p.flags.StringVar(&p.spreadBy, "spread-by", defaults.SpreadBy, "spread the copies over the values of this `attribute`")
	p.flags.StringToStringVar(&p.require, "require", nil, "use only nodes with these attributes, as `key=value`")
	p.flags.Uint32Var(&p.minDomains, "min-domains", 0, "count copies in fewer values of --spread-by as a violation")
	p.flags.BoolVar(&p.hard, "hard", false, "refuse to place copies where --min-domains cannot be met")
	return p
}

func (p *policyFlags) policy() placement.Policy {
	return placement.Policy{Replicas: int(p.replicas), SpreadBy: p.spreadBy, Require: p.require, MinDomains: int(p.minDomains), Hard: p.hard}
}

// change holds the flags that were given, or is nil if none was.
func (p *policyFlags) change() *rebalancerv1.PolicyChange {
	if !slices.ContainsFunc([]string{"replicas", "spread-by", "require", "min-domains", "hard"}, p.flags.Changed) {
		return nil
	}
	change := &rebalancerv1.PolicyChange{Require: p.require}
	if p.flags.Changed("replicas") {
		change.Replicas = &p.replicas
	}
	if p.flags.Changed("spread-by") {
		change.SpreadBy = &p.spreadBy
	}
	if p.flags.Changed("min-domains") {
		change.MinDomains = &p.minDomains
	}
	if p.flags.Changed("hard") {
		change.Hard = &p.hard
	}
	return change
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
	cmd.RunE = r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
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
			res, err = c.Status(cmd.Context())
		} else {
			res, err = c.Rebalancer().SetPolicy(cmd.Context(), request)
		}
		if err != nil {
			return err
		}
		if res.GetSettings() == nil {
			return fault.NotFormed()
		}
		return r.print(cmd, res.GetSettings(), func(t *render.Table) {
			t.Row("vnodes:", placement.PolicyFromProto(res.GetSettings().GetVnodePolicy()))
			t.Row("topics:", placement.PolicyFromProto(res.GetSettings().GetTopicPolicy()))
		})
	})
	return cmd
}
