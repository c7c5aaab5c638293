package rebalancer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// fence brings each group under the tenure's epoch, and the ring into line with each group's
// members. A group under a higher epoch means that etcd has forgotten a holder, so the tenure
// takes over again above it.
func (t *tenure) fence(ctx context.Context, picture *survey.Survey) error {
	if t.meet(picture); t.seen.Compare(t.ring.Epoch()) > 0 {
		t.ring = ring.Topology{}
		return nil
	}
	behind := map[uint32][]string{}
	for _, g := range picture.Groups {
		if g.Leader == "" {
			continue
		}
		fenced := ring.EpochFromProto(picture.Views[g.Vnode][0].GetEpoch()) == t.ring.Epoch()
		if _, differs := placementOf(t.ring, g); differs || !fenced {
			behind[g.Vnode] = contacts(picture, g)
		}
	}
	// The survey may have heard a deposed leader, so only these answers are published.
	groups, err := t.raiseEpochs(ctx, t.ring.Epoch(), behind)
	for i, g := range picture.Groups {
		if fresh, ok := groups[g.Vnode]; ok {
			picture.Groups[i] = fresh
		}
	}
	return errors.Join(err, t.place(ctx, slices.Collect(maps.Values(groups))...))
}

// meet remembers the highest epoch in a survey.
func (t *tenure) meet(picture *survey.Survey) {
	for _, views := range picture.Views {
		for _, view := range views {
			if epoch := ring.EpochFromProto(view.GetEpoch()); epoch.Compare(t.seen) > 0 {
				t.seen = epoch
			}
		}
	}
}

// raiseEpoch fences earlier holders out of a group, and returns its membership as of then.
func (s *Service) raiseEpoch(ctx context.Context, epoch ring.Epoch, vnode uint32, replicas []string) (rebalance.Group, error) {
	res, err := command(ctx, commandTimeout, replicas, func(ctx context.Context, node string) (*replicationv1.RaiseEpochResponse, error) {
		return s.vnodesOn(node).RaiseEpoch(ctx, &replicationv1.RaiseEpochRequest{Vnode: vnode, Epoch: epoch.Proto()})
	})
	if err != nil {
		return rebalance.Group{}, fmt.Errorf("vnode %d: raise the epoch: %w", vnode, err)
	}
	return survey.GroupOf(res.GetStatus()), nil
}

// raiseEpochs is raiseEpoch for many groups, given with their replicas, at once.
func (s *Service) raiseEpochs(ctx context.Context, epoch ring.Epoch, replicas map[uint32][]string) (map[uint32]rebalance.Group, error) {
	return survey.Each(ctx, commandTimeout, slices.Collect(maps.Keys(replicas)), func(ctx context.Context, vnode uint32) (rebalance.Group, error) {
		return s.raiseEpoch(ctx, epoch, vnode, replicas[vnode])
	})
}

// place publishes the members of those groups for which the ring names others.
func (t *tenure) place(ctx context.Context, groups ...rebalance.Group) error {
	placements := map[uint32][]string{}
	for _, g := range groups {
		if nodes, differs := placementOf(t.ring, g); differs {
			placements[g.Vnode] = nodes
		}
	}
	if len(placements) == 0 {
		return nil
	}
	return t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.WithPlacements(placements) })
}

// placementOf lists learners too: should the holder die as one is promoted, the ring still names
// every voter.
func placementOf(current ring.Topology, g rebalance.Group) (nodes []string, differs bool) {
	v, _ := current.Vnode(g.Vnode)
	nodes = slices.Concat(g.Voters, g.Learners)
	return nodes, !slices.Equal(slices.Sorted(slices.Values(nodes)), slices.Sorted(slices.Values(v.Nodes)))
}
