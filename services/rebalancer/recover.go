package rebalancer

import (
	"context"
	"slices"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// Recover implements RebalancerService.
func (s *Service) Recover(ctx context.Context, req *rebalancerv1.RecoverRequest) (*rebalancerv1.RecoverResponse, error) {
	return s.onWriter(ctx, req, (*tenure).recover, client.Recover)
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
		if err := t.reviveAll(ctx, picture, casualties, lost); err != nil {
			return nil, refusal("%s. Run the command again to go on", explain(err))
		}
		picture, casualties = survey.Take(ctx, t.dir, t.ring), nil
	}
	for _, g := range picture.Groups {
		if _, down := casualtyOf(casualties, g.Vnode); down {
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
