package rebalancer

import (
	"context"
	"maps"
	"slices"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/services/rebalancer/survey"
)

// Adopt implements RebalancerService.
func (s *Service) Adopt(ctx context.Context, req *rebalancerv1.AdoptRequest) (*rebalancerv1.AdoptResponse, error) {
	if _, ok := s.dir.Ring(); !ok {
		return nil, refusal("this node knows no ring to adopt: --join it to the cluster, or form one with `braid cluster init`")
	}
	find := func(ctx context.Context) (string, error) { return s.findAdopter(ctx, req.GetNode()) }
	return s.onHolder(ctx, succession, find, req, (*tenure).adopt, client.Adopt)
}

// findAdopter names the lease holder in the etcd of the given node. With none given it takes the
// only etcd in use, so that repeating the command never moves the ring back.
func (s *Service) findAdopter(ctx context.Context, handle string) (string, error) {
	holders := map[string]string{} // by etcd
	for node, lease := range survey.Leases(ctx, s.dir) {
		if handle == "" || handle == node || handle == s.memberName(node) {
			holders[lease.GetEtcdId()] = lease.GetHolder()
		}
	}
	switch {
	case len(holders) == 1:
		return orVacant(slices.Collect(maps.Values(holders))[0])
	case len(holders) > 1:
		return "", refusal("the rebalancers use %d etcds: choose one by naming a node that uses it, as in `braid cluster adopt NODE`", len(holders))
	case handle != "":
		return "", connect.Errorf(connect.CodeUnavailable, "%q is not a live rebalancer that can reach its etcd: see `braid cluster members`", handle)
	}
	return "", connect.NewError(connect.CodeUnavailable, "no rebalancer can reach an etcd: start a node with --join and --etcd")
}

func (t *tenure) adopt(ctx context.Context, _ *rebalancerv1.AdoptRequest) (*rebalancerv1.AdoptResponse, error) {
	known, _ := t.dir.Ring()
	res := &rebalancerv1.AdoptResponse{FormerEtcdId: known.Etcd(), Holder: t.memberName(t.cfg.Node)}
	if t.takeOver(ctx) == nil && !t.ring.IsZero() {
		res.EtcdId = t.etcdID
		return res, nil
	}
	stored, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	newest, _, err := t.gather(ctx, stored)
	if err != nil {
		return nil, err
	}

	// The former holder may be alive and in the middle of a split. It is fenced out of the vnodes
	// first, and only then is the ring read that the adoption builds on.
	picture := survey.Take(ctx, t.dir, newest)
	t.meet(picture)
	epoch := t.highestEpoch(newest).NextEra(t.cfg.Node)
	led := map[uint32][]string{}
	for _, g := range picture.Groups {
		if g.Leader != "" {
			led[g.Vnode] = contacts(picture, g)
		}
	}
	if _, err := t.raiseEpochs(ctx, epoch, led); err != nil {
		return nil, err
	}
	if newest, _, err = t.gather(ctx, stored); err != nil {
		return nil, err
	}
	next, err := newest.Adopt(t.etcdID, epoch)
	if err == nil {
		err = t.write(ctx, stored, next)
	}
	if err != nil {
		return nil, err
	}
	t.offer(ctx, t.ring, survey.Hosts(t.dir, membershipv1.Service_SERVICE_MEMBERSHIP))
	t.log.InfoContext(ctx, "adopted the ring", "former_etcd", newest.Etcd(), "etcd", t.etcdID)
	res.EtcdId = t.etcdID
	return res, nil
}
