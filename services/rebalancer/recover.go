package rebalancer

import (
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// Recover implements RebalancerService.
func (s *Service) Recover(ctx context.Context, req *rebalancerv1.RecoverRequest) (*rebalancerv1.RecoverResponse, error) {
	if len(req.GetNodes()) == 0 {
		return nil, connect.NewError(connect.CodeInvalidArgument, "nodes is empty: name the nodes that are gone for good")
	}
	return change(ctx, s, req, (*tenure).recover, client.Recover)
}

// casualty is a vnode that has lost its majority for good.
type casualty struct {
	ring.Vnode
	survivor string // empty if every replica is gone
}

func (t *tenure) recover(ctx context.Context, req *rebalancerv1.RecoverRequest) (*rebalancerv1.RecoverResponse, error) {
	picture := survey.Take(ctx, t.dir, t.ring)
	var named []rebalance.Node
	for _, handle := range req.GetNodes() {
		node, err := findNode(picture, handle)
		if err != nil {
			return nil, err
		}
		if node.Up {
			return nil, refusal("%s is up, so nothing on it is lost: to retire it, run `braid cluster drain %s`", node.Name, handle)
		}
		named = append(named, node)
	}
	var lost []string
	for _, n := range picture.Nodes {
		if !n.Up && (n.State == ring.Removed || slices.ContainsFunc(named, func(o rebalance.Node) bool { return o.ID == n.ID })) {
			lost = append(lost, n.ID)
		}
	}
	casualties, err := findCasualties(picture, lost)
	if err != nil {
		return nil, err
	}

	res := &rebalancerv1.RecoverResponse{}
	for _, c := range casualties {
		res.Vnodes = append(res.Vnodes, &rebalancerv1.VnodeLoss{Vnode: c.ID, Survivor: picture.Name(c.survivor)})
	}
	if req.GetConfirm() {
		if err := t.mark(ctx, ring.Removed, named...); err != nil {
			return nil, err
		}
		for _, c := range casualties {
			if err := t.revive(ctx, picture, c); err != nil {
				return nil, refusal("recover vnode %d: %s. Run the command again to go on", c.ID, explain(err))
			}
		}
		picture, casualties = survey.Take(ctx, t.dir, t.ring), nil
	}
	for _, g := range picture.Groups {
		if slices.ContainsFunc(casualties, func(c casualty) bool { return c.ID == g.Vnode }) {
			continue
		}
		losses, err := t.recoverSegments(ctx, contacts(picture, g),
			&replicationv1.RecoverSegmentsRequest{Vnode: g.Vnode, LostNodes: lost, Confirm: req.GetConfirm()})
		if err != nil {
			return nil, refusal("recover the segments of vnode %d: %s. Run the command again to go on", g.Vnode, explain(err))
		}
		res.Segments = append(res.Segments, losses...)
	}
	return res, nil
}

// findCasualties refuses while a vnode that has no leader waits for a node that is not given up.
func findCasualties(picture *survey.Survey, lost []string) ([]casualty, error) {
	vnodes := picture.Ring.Vnodes()
	// The target of a split matters once it may have been given its arc.
	if split, ok := picture.Ring.Pending(); ok && len(picture.Views[split.Target.ID]) > 0 {
		vnodes = append(slices.Clip(vnodes), split.Target)
	}
	var casualties []casualty
	for _, v := range vnodes {
		g := picture.Group(v)
		if g.Leader != "" {
			continue
		}
		remaining := map[string]bool{}
		for _, id := range g.Voters {
			if slices.Contains(lost, id) {
				continue
			}
			if !picture.Up(id) {
				return nil, refusal("vnode %d also has a replica on %s, which is down: start it, or name it too if it is gone for good",
					v.ID, picture.Handle(id))
			}
			remaining[id] = true
		}
		if views := picture.Views[v.ID]; len(views) == 0 {
			casualties = append(casualties, casualty{Vnode: v})
		} else if !majority(g.Voters, remaining) {
			casualties = append(casualties, casualty{Vnode: v, survivor: views[0].GetNode()})
		}
	}
	return casualties, nil
}

// revive lets a vnode carry on from its survivor alone. Ordinary repair then regrows it.
func (t *tenure) revive(ctx context.Context, picture *survey.Survey, c casualty) error {
	t.log.WarnContext(ctx, "recovering a vnode without its majority", "vnode", c.ID, "survivor", c.survivor)
	t.metrics.count(ctx, "recover", 1)
	if c.survivor == "" {
		return t.restart(ctx, picture, c.Vnode)
	}
	survivor, epoch := []string{c.survivor}, t.ring.Epoch()
	if _, err := command(ctx, copyTimeout, survivor, func(ctx context.Context, node string) (*replicationv1.ForceRecoverResponse, error) {
		return t.vnodesOn(node).ForceRecover(ctx, &replicationv1.ForceRecoverRequest{Vnode: c.ID, Epoch: epoch.Proto()})
	}); err != nil {
		return err
	}
	g, err := t.raiseEpoch(ctx, epoch, c.ID, survivor)
	if _, placed := t.ring.Vnode(c.ID); err != nil || !placed {
		return err
	}
	return t.place(ctx, g)
}

// restart gives the arc of a vnode that has no replica left to a new, empty one. The ring changes
// first: if the group is then never formed, it is a vnode with no replica like the one before.
func (t *tenure) restart(ctx context.Context, picture *survey.Survey, gone ring.Vnode) error {
	if split, ok := t.ring.Pending(); ok && split.Source != gone.ID {
		return fmt.Errorf("the split of vnode %d must end first", split.Source)
	}
	nodes, err := rebalance.Place(t.ring.NextVnodeID(), picture.Nodes, t.ring.Settings().VnodePolicy)
	if err != nil {
		return fmt.Errorf("%w: start more nodes", err)
	}
	fresh := ring.Vnode{ID: t.ring.NextVnodeID(), Arc: gone.Arc, Nodes: nodes}
	vnodes := slices.Clone(t.ring.Vnodes())
	vnodes[slices.IndexFunc(vnodes, func(v ring.Vnode) bool { return v.ID == gone.ID })] = fresh
	if err := t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.Advance(vnodes) }); err != nil {
		return err
	}
	t.offer(ctx, t.ring, survey.Hosts(t.dir, membershipv1.Service_SERVICE_REPLICATION))
	if err := t.formVnode(ctx, fresh, false); err != nil {
		return err
	}
	_, err = t.raiseEpoch(ctx, t.ring.Epoch(), fresh.ID, nodes)
	return err
}

func (s *Service) recoverSegments(ctx context.Context, replicas []string, req *replicationv1.RecoverSegmentsRequest) ([]*rebalancerv1.SegmentLoss, error) {
	res, err := command(ctx, copyTimeout, replicas, func(ctx context.Context, via string) (*replicationv1.RecoverSegmentsResponse, error) {
		return s.coordinatorOn(via).RecoverSegments(ctx, req)
	})
	var losses []*rebalancerv1.SegmentLoss
	for _, l := range res.GetLosses() {
		losses = append(losses, &rebalancerv1.SegmentLoss{
			Topic: l.GetTopic(), Segment: l.GetSegment(), KeptRecords: l.GetKeptRecords(), LostRecords: l.GetLostRecords(), Open: l.GetOpen(),
		})
	}
	return losses, err
}
