package main

import (
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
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
