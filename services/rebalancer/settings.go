package rebalancer

import (
	"context"

	"connectrpc.com/connect/v2"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// set publishes the settings as edit leaves them.
func (t *tenure) set(ctx context.Context, edit func(*ring.Settings)) error {
	settings := t.ring.Settings()
	edit(&settings)
	return t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.WithSettings(settings) })
}

// SetPaused implements RebalancerService.
func (s *Service) SetPaused(ctx context.Context, req *rebalancerv1.SetPausedRequest) (*rebalancerv1.SetPausedResponse, error) {
	return s.onWriter(ctx, req, (*tenure).setPaused, client.SetPaused)
}

func (t *tenure) setPaused(ctx context.Context, req *rebalancerv1.SetPausedRequest) (*rebalancerv1.SetPausedResponse, error) {
	return &rebalancerv1.SetPausedResponse{}, t.set(ctx, func(s *ring.Settings) { s.Paused = req.GetPaused() })
}

// SetPolicy implements RebalancerService.
func (s *Service) SetPolicy(ctx context.Context, req *rebalancerv1.SetPolicyRequest) (*rebalancerv1.SetPolicyResponse, error) {
	return s.onWriter(ctx, req, (*tenure).setPolicy, client.SetPolicy)
}

func (t *tenure) setPolicy(ctx context.Context, req *rebalancerv1.SetPolicyRequest) (*rebalancerv1.SetPolicyResponse, error) {
	nodes := survey.Take(ctx, t.dir, t.ring).Nodes
	vnodes, err := changePolicy(t.ring.Settings().VnodePolicy, req.GetVnodes(), nodes)
	if err != nil {
		return nil, err
	}
	topics, err := changePolicy(t.ring.Settings().TopicPolicy, req.GetTopics(), nodes)
	if err != nil {
		return nil, err
	}
	err = t.set(ctx, func(s *ring.Settings) { s.VnodePolicy, s.TopicPolicy = vnodes, topics })
	return &rebalancerv1.SetPolicyResponse{Settings: t.ring.Proto().GetSettings()}, err
}

// changePolicy refuses a policy that the nodes cannot meet: under it no segment could open.
func changePolicy(policy placement.Policy, c *rebalancerv1.PolicyChange, nodes []rebalance.Node) (placement.Policy, error) {
	if c == nil {
		return policy, nil
	}
	policy = policy.With(c)
	if err := policy.Validate(); err != nil {
		return policy, connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	if _, err := rebalance.Place(0, nodes, policy); err != nil {
		return policy, refusal("%v: start more nodes first, or ask for less", err)
	}
	return policy, nil
}
