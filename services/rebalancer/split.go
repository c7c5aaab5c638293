package rebalancer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

func checkVnodeCount(vnodes uint32) error {
	if vnodes < 1 || vnodes > ring.MaxVnodes {
		return connect.Errorf(connect.CodeInvalidArgument, "vnodes is %d: it must be from 1 to %d", vnodes, ring.MaxVnodes)
	}
	return nil
}

// Reshard implements RebalancerService.
func (s *Service) Reshard(ctx context.Context, req *rebalancerv1.ReshardRequest) (*rebalancerv1.ReshardResponse, error) {
	if err := checkVnodeCount(req.GetVnodes()); err != nil {
		return nil, err
	}
	return s.onWriter(ctx, req, (*tenure).reshard, client.Reshard)
}

func (t *tenure) reshard(ctx context.Context, req *rebalancerv1.ReshardRequest) (*rebalancerv1.ReshardResponse, error) {
	have := uint32(len(t.ring.Vnodes()))
	if req.GetVnodes() < have {
		return nil, refusal("the ring has %d vnodes, and can only grow: ask for that many or more", have)
	}
	err := t.set(ctx, func(s *ring.Settings) { s.TargetVnodes = int(req.GetVnodes()) })
	return &rebalancerv1.ReshardResponse{Vnodes: have, RingVersion: t.ring.Version()}, err
}

// AbortReshard implements RebalancerService.
func (s *Service) AbortReshard(ctx context.Context, req *rebalancerv1.AbortReshardRequest) (*rebalancerv1.AbortReshardResponse, error) {
	return s.onWriter(ctx, req, (*tenure).abortReshard, client.AbortReshard)
}

func (t *tenure) abortReshard(ctx context.Context, _ *rebalancerv1.AbortReshardRequest) (*rebalancerv1.AbortReshardResponse, error) {
	err := t.set(ctx, func(s *ring.Settings) { s.TargetVnodes = len(t.ring.Vnodes()) })
	if err == nil {
		err = t.resumeSplit(ctx, survey.Take(ctx, t.dir, t.ring))
	}
	return &rebalancerv1.AbortReshardResponse{Vnodes: uint32(len(t.ring.Vnodes()))}, err
}

// grow halves the widest arc that can be split, while the ring is short of its target.
func (t *tenure) grow(ctx context.Context, picture *survey.Survey) error {
	// A step before this one has acted, and the picture no longer shows where the vnodes are.
	outdated := picture.Ring.Version() != t.ring.Version()
	_, pending := t.ring.Pending()
	if pending || outdated || len(t.ring.Vnodes()) >= t.ring.Settings().TargetVnodes || time.Now().Before(t.nextSplit) {
		return nil
	}
	source := slices.MinFunc(t.ring.Vnodes(), func(a, b ring.Vnode) int { return cmp.Compare(a.Arc.Depth(), b.Arc.Depth()) })
	if picture.Group(source).Leader == "" {
		return fmt.Errorf("split vnode %d: it has no leader", source.ID)
	}
	id := t.ring.NextVnodeID()
	nodes, err := rebalance.Place(id, picture.Nodes, t.ring.Settings().VnodePolicy)
	if err != nil {
		return fmt.Errorf("split vnode %d: %w", source.ID, err)
	}
	_, upper := source.Arc.Halves()
	if err := t.publish(ctx, func(r ring.Topology) (ring.Topology, error) { return r.BeginSplit(id, upper.Lo, nodes) }); err != nil {
		return err
	}
	return t.resumeSplit(ctx, picture)
}

// resumeSplit takes the pending split, whoever began it, to the outcome that the source's log
// decides, and has the ring follow.
func (t *tenure) resumeSplit(ctx context.Context, picture *survey.Survey) (err error) {
	split, ok := t.ring.Pending()
	if !ok {
		return nil
	}
	source, _ := t.ring.Vnode(split.Source)
	group := picture.Group(source)
	if group.Leader == "" {
		return fmt.Errorf("split vnode %d: it has no leader", source.ID)
	}
	ctx, end := t.span(ctx, "split", aboutVnode(source.ID))
	defer end(&err)
	released, err := t.decideSplit(ctx, split, group.Voters, contacts(picture, group))
	switch {
	case err != nil:
		return fmt.Errorf("split vnode %d: %w", source.ID, err)
	case !released:
		t.log.WarnContext(ctx, "aborted a split", "vnode", source.ID, "target", split.Target.ID)
		t.metrics.count(ctx, "abort", 1)
		t.nextSplit = time.Now().Add(failureDelay)
		return t.publish(ctx, ring.Topology.ClearPending)
	}
	if err := t.publish(ctx, ring.Topology.CompleteSplit); err != nil {
		return err
	}
	// Callers wait until their node routes to the new vnode.
	t.offer(ctx, t.ring, survey.Hosts(t.dir, membershipv1.Service_SERVICE_REPLICATION))
	t.log.InfoContext(ctx, "split a vnode", "vnode", source.ID, "target", split.Target.ID)
	t.metrics.count(ctx, "split", 1)
	return nil
}

// decideSplit reports true once the target serves its arc, and false once the split is aborted.
func (t *tenure) decideSplit(ctx context.Context, split ring.Split, voters, replicas []string) (released bool, err error) {
	epoch := t.ring.Epoch().Proto()
	finish := func() (bool, error) {
		res, err := command(ctx, copyTimeout, replicas, func(ctx context.Context, via string) (*replicationv1.SplitVnodeResponse, error) {
			return t.coordinatorOn(via).SplitVnode(ctx, &replicationv1.SplitVnodeRequest{
				Vnode: split.Source, Epoch: epoch, Target: split.Target.ID, Token: split.Target.Arc.Lo, Nodes: split.Target.Nodes,
			})
		})
		return res.GetReleased(), err
	}

	if wanted := len(t.ring.Vnodes()) < t.ring.Settings().TargetVnodes; wanted {
		if err = t.prepareSplit(ctx, split, voters, replicas); err == nil {
			released, err = finish()
		}
		if err == nil {
			return released, nil
		}
		t.log.WarnContext(ctx, "a split failed", "vnode", split.Source, "error", err)
	}
	if released, err = t.abortSplit(ctx, split, replicas); !released {
		return false, err
	}
	// Too late to abort. The target must be seen to serve before the ring names it.
	return finish()
}

// abortSplit has the source decide against a split, and reports true if it has already released it.
func (t *tenure) abortSplit(ctx context.Context, split ring.Split, replicas []string) (released bool, err error) {
	request := &replicationv1.AbortSplitRequest{Vnode: split.Source, Epoch: t.ring.Epoch().Proto(), Target: split.Target.ID}
	res, err := command(ctx, commandTimeout, replicas, func(ctx context.Context, via string) (*replicationv1.AbortSplitResponse, error) {
		return t.coordinatorOn(via).AbortSplit(ctx, request)
	})
	return res.GetReleased(), err
}

// prepareSplit makes the intent outlive etcd's record of it, and then starts the target.
func (t *tenure) prepareSplit(ctx context.Context, split ring.Split, voters, replicas []string) error {
	if !majority(voters, t.offer(ctx, t.ring, slices.Concat(replicas, split.Target.Nodes))) {
		return errors.New("too few of its replicas took the ring")
	}
	return t.formVnode(ctx, split.Target, split.Target.Nodes, true)
}

// collectTargets deletes the groups of aborted splits. A node refuses to delete a group that
// serves an arc.
func (t *tenure) collectTargets(ctx context.Context, picture *survey.Survey) error {
	var failures []error
	for id, views := range picture.Views {
		if !t.ring.Retired(id) {
			continue
		}
		request := &replicationv1.DeleteVnodeRequest{Vnode: id, Epoch: t.ring.Epoch().Proto()}
		_, err := survey.Each(ctx, commandTimeout, views, func(ctx context.Context, view *replicationv1.VnodeStatus) (*replicationv1.DeleteVnodeResponse, error) {
			return t.vnodesOn(view.GetNode()).DeleteVnode(ctx, request)
		})
		if err != nil && connect.CodeOf(err) != connect.CodeNotFound {
			failures = append(failures, fmt.Errorf("delete vnode %d, which the ring does not name: %w", id, err))
		}
	}
	return errors.Join(failures...)
}
