package placement

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

// MaxReplicas is the most replicas that a policy may ask for.
const MaxReplicas = 9

// Policy says how many replicas there are and where they may go.
type Policy struct {
	Replicas int
	// SpreadBy is an attribute whose values are the domains. Nodes without it share one domain.
	SpreadBy string
	// Require holds attributes that a node must have.
	Require map[string]string
	// MinDomains is the fewest domains that the replicas should lie in.
	MinDomains int
	// Hard makes placement fail where MinDomains cannot be met. Otherwise only Check reports it.
	Hard bool
}

// Validate reports a policy that no set of nodes could meet.
func (p Policy) Validate() error {
	_, blank := p.Require[""]
	switch {
	case p.Replicas < 1 || p.Replicas > MaxReplicas:
		return fmt.Errorf("replicas is %d: it must be from 1 to %d", p.Replicas, MaxReplicas)
	case p.MinDomains < 0 || p.MinDomains > p.Replicas:
		return fmt.Errorf("min_domains is %d: it must be from 0 to replicas, which is %d", p.MinDomains, p.Replicas)
	case p.MinDomains > 1 && p.SpreadBy == "":
		return errors.New("min_domains needs spread_by: name an attribute, such as rack")
	case blank:
		return errors.New("require holds an empty attribute name: write it as key=value")
	}
	return nil
}

// Over returns p with what it leaves at zero taken from base.
func (p Policy) Over(base Policy) Policy {
	p.Replicas = cmp.Or(p.Replicas, base.Replicas)
	p.SpreadBy = cmp.Or(p.SpreadBy, base.SpreadBy)
	if len(p.Require) == 0 {
		p.Require = base.Require
	}
	if p.MinDomains == 0 {
		p.MinDomains, p.Hard = min(base.MinDomains, p.Replicas), p.Hard || base.Hard
	}
	return p
}

// With returns p with the fields that c sets. Requirements are added to those of p, and one with an
// empty value is dropped.
func (p Policy) With(c *rebalancerv1.PolicyChange) Policy {
	if c == nil {
		return p
	}
	if c.Replicas != nil {
		p.Replicas = int(c.GetReplicas())
	}
	if c.SpreadBy != nil {
		p.SpreadBy = c.GetSpreadBy()
	}
	if c.MinDomains != nil {
		p.MinDomains = int(c.GetMinDomains())
	}
	if c.Hard != nil {
		p.Hard = c.GetHard()
	}
	require := map[string]string{}
	maps.Copy(require, p.Require)
	maps.Copy(require, c.GetRequire())
	maps.DeleteFunc(require, func(_, value string) bool { return value == "" })
	p.Require = require
	return p
}

// Admits reports whether n has every required attribute.
func (p Policy) Admits(n Node) bool {
	for key, want := range p.Require {
		if got, ok := n.Attributes[key]; !ok || got != want {
			return false
		}
	}
	return true
}

func (p Policy) domain(n Node) string { return n.Attributes[p.SpreadBy] }

// String describes the policy to an operator.
func (p Policy) String() string {
	parts := []string{fmt.Sprintf("replicas %d", p.Replicas)}
	if p.SpreadBy != "" {
		parts = append(parts, "spread by "+p.SpreadBy)
	}
	if p.MinDomains > 1 {
		strength := "soft"
		if p.Hard {
			strength = "hard"
		}
		parts = append(parts, fmt.Sprintf("at least %d domains (%s)", p.MinDomains, strength))
	}
	for _, a := range AttributesProto(p.Require) {
		parts = append(parts, fmt.Sprintf("require %s=%s", a.GetKey(), a.GetValue()))
	}
	return strings.Join(parts, ", ")
}

// Violation is one way in which replicas break a policy.
type Violation string

// The violations.
const (
	TooFewReplicas   Violation = "too few replicas"
	TooManyReplicas  Violation = "too many replicas"
	MissingAttribute Violation = "a replica on a node without a required attribute"
	TooFewDomains    Violation = "replicas in too few domains"
)

// Check lists the ways in which replicas on the given nodes break the policy.
func Check(replicas []Node, policy Policy) []Violation {
	var found []Violation
	switch {
	case len(replicas) < policy.Replicas:
		found = append(found, TooFewReplicas)
	case len(replicas) > policy.Replicas:
		found = append(found, TooManyReplicas)
	}
	if slices.ContainsFunc(replicas, func(n Node) bool { return !policy.Admits(n) }) {
		found = append(found, MissingAttribute)
	}
	domains := map[string]bool{}
	for _, n := range replicas {
		domains[policy.domain(n)] = true
	}
	if len(domains) < policy.MinDomains {
		found = append(found, TooFewDomains)
	}
	return found
}

// PolicyFromProto converts a policy without validating it. Nil gives the zero Policy.
func PolicyFromProto(p *topologyv1.Policy) Policy {
	return Policy{
		Replicas:   int(p.GetReplicas()),
		SpreadBy:   p.GetSpreadBy(),
		Require:    AttributesFromProto(p.GetRequire()),
		MinDomains: int(p.GetMinDomains()),
		Hard:       p.GetHard(),
	}
}

// Proto converts the policy.
func (p Policy) Proto() *topologyv1.Policy {
	return &topologyv1.Policy{
		Replicas:   uint32(p.Replicas),
		SpreadBy:   p.SpreadBy,
		Require:    AttributesProto(p.Require),
		MinDomains: uint32(p.MinDomains),
		Hard:       p.Hard,
	}
}

// AttributesProto lists attributes in key order, so that equal sets encode alike.
func AttributesProto(attributes map[string]string) []*topologyv1.Attribute {
	var list []*topologyv1.Attribute
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		list = append(list, &topologyv1.Attribute{Key: key, Value: attributes[key]})
	}
	return list
}

// AttributesFromProto is the inverse of AttributesProto.
func AttributesFromProto(list []*topologyv1.Attribute) map[string]string {
	if len(list) == 0 {
		return nil
	}
	attributes := make(map[string]string, len(list))
	for _, a := range list {
		attributes[a.GetKey()] = a.GetValue()
	}
	return attributes
}
