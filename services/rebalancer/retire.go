package rebalancer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// Drain implements RebalancerService.
func (s *Service) Drain(ctx context.Context, req *rebalancerv1.DrainRequest) (*rebalancerv1.DrainResponse, error) {
	return s.onWriter(ctx, req, (*tenure).drain, client.Drain)
}

func (t *tenure) drain(ctx context.Context, req *rebalancerv1.DrainRequest) (*rebalancerv1.DrainResponse, error) {
	picture := survey.Take(ctx, t.dir, t.ring)
	node, err := findNode(picture, req.GetNode())
	if err != nil {
		return nil, err
	}
	if node.State == ring.Removed {
		return nil, refusal("%s has been removed for good: to use its host again, start it on an empty data directory", node.Name)
	}
	state := ring.Draining
	if req.GetCancel() {
		state = ring.Active
	} else if err := checkRoom(picture, node); err != nil {
		return nil, refusal("without %s, %v: start another node first, or relax `braid cluster policy`", node.Name, err)
	}
	err = t.mark(ctx, state, node)
	return &rebalancerv1.DrainResponse{Id: node.ID, Name: node.Name, RingVersion: t.ring.Version()}, err
}

// checkRoom reports whether the other live nodes can meet the cluster's policies.
func checkRoom(picture *survey.Survey, leaver rebalance.Node) error {
	others := slices.DeleteFunc(slices.Clone(picture.Nodes), func(n rebalance.Node) bool { return n.ID == leaver.ID })
	if _, err := rebalance.Place(0, others, picture.Ring.Settings().VnodePolicy); err != nil {
		return err
	}
	_, err := rebalance.Place(0, others, picture.Ring.Settings().TopicPolicy)
	return err
}

// Remove implements RebalancerService.
func (s *Service) Remove(ctx context.Context, req *rebalancerv1.RemoveRequest) (*rebalancerv1.RemoveResponse, error) {
	return s.onWriter(ctx, req, (*tenure).remove, client.Remove)
}

func (t *tenure) remove(ctx context.Context, req *rebalancerv1.RemoveRequest) (*rebalancerv1.RemoveResponse, error) {
	picture := survey.Take(ctx, t.dir, t.ring)
	node, err := findNode(picture, req.GetNode())
	if err != nil {
		return nil, err
	}
	if node.State != ring.Removed {
		if err := checkRemoval(ctx, picture, node); err != nil {
			return nil, err
		}
	}
	return &rebalancerv1.RemoveResponse{Id: node.ID, Name: node.Name}, t.mark(ctx, ring.Removed, node)
}

// checkRemoval refuses unless every vnode confirms that it can do without the node.
func checkRemoval(ctx context.Context, picture *survey.Survey, node rebalance.Node) error {
	handle := picture.Handle(node.ID)
	for _, g := range picture.Groups {
		others := map[string]bool{}
		for _, id := range g.Voters {
			if id != node.ID && picture.Up(id) {
				others[id] = true
			}
		}
		if !node.Up && !majority(g.Voters, others) {
			return refusal("vnode %d has no quorum without %s: start the nodes that are down, "+
				"or if they are gone for good see `braid cluster recover`", g.Vnode, node.Name)
		}
	}
	// The topics that are changing owner are in neither vnode's report.
	if split, ok := picture.Ring.Pending(); ok {
		return fmt.Errorf("vnode %d is being split: try again when that has ended", split.Source)
	}
	reports := picture.Reports(ctx)
	switch load := picture.Loads(reports)[node.ID]; {
	case node.Up && !load.Empty():
		return refusal("%s still holds %d vnode replicas and %d segment copies: run `braid cluster drain %s` first",
			node.Name, load.Replicas, load.Copies, handle)
	case load.Indispensable > 0:
		return refusal("%d segments cannot be read without %s: start it and drain it, "+
			"or if it is gone for good run `braid cluster recover %s`", load.Indispensable, node.Name, handle)
	}
	for _, g := range picture.Groups {
		if reports[g.Vnode] == nil {
			return fmt.Errorf("vnode %d does not say whether it needs %s: try again when `braid cluster status` shows it available", g.Vnode, node.Name)
		}
	}
	return nil
}

// replaceDead removes the nodes that have been dead too long, or whose name has come back on a new
// disk. A removal is for good, so it waits until it is safe and other nodes can take the load.
func (t *tenure) replaceDead(ctx context.Context, picture *survey.Survey) error {
	t.timeDeaths(picture)
	var failures []error
	for _, node := range picture.Nodes {
		since, dead := t.downSince[node.ID]
		reborn := slices.ContainsFunc(picture.Nodes, func(n rebalance.Node) bool {
			return n.Up && n.State == ring.Active && n.Name == node.Name
		})
		if !dead || t.ring.Settings().Paused || (!reborn && time.Since(since) < t.cfg.ReplaceAfter) || checkRoom(picture, node) != nil {
			continue
		}
		if err := checkRemoval(ctx, picture, node); err != nil {
			failures = append(failures, fmt.Errorf("replace %s: %w", node.Name, err))
			continue
		}
		if err := t.mark(ctx, ring.Removed, node); err != nil {
			return err
		}
		t.metrics.count(ctx, "replace", 1)
	}
	return errors.Join(failures...)
}

// timeDeaths keeps t.downSince for the nodes that membership holds dead or has forgotten, so that
// one missed answer is no death.
func (t *tenure) timeDeaths(picture *survey.Survey) {
	members := map[string]*membershipv1.Member{}
	for _, m := range t.dir.Members() {
		members[m.GetId()] = m
	}
	earlier := t.downSince
	t.downSince = map[string]time.Time{}
	for _, n := range picture.Nodes {
		member, known := members[n.ID]
		switch since, timed := earlier[n.ID]; {
		case n.Up, n.State == ring.Removed, known && member.GetStatus() != membershipv1.Status_STATUS_DEAD:
		case member.GetDeadSince() != nil:
			t.downSince[n.ID] = member.GetDeadSince().AsTime()
		case timed:
			t.downSince[n.ID] = since
		default:
			t.downSince[n.ID] = time.Now()
		}
	}
}
