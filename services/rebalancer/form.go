package rebalancer

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// The defaults of InitRequest.
const (
	DefaultReplicas = 3
	DefaultVnodes   = 8
	DefaultSpreadBy = "rack"

	defaultInitWait = 30 * time.Second
)

// Init implements RebalancerService.
func (s *Service) Init(ctx context.Context, req *rebalancerv1.InitRequest) (*rebalancerv1.InitResponse, error) {
	if _, err := initialSettings(req); err != nil {
		return nil, err
	}
	if current, err := s.formedRing(); err == nil {
		return &rebalancerv1.InitResponse{Topology: current.Proto()}, nil
	}
	res, err := s.onHolder(ctx, cmp.Or(req.GetWait().AsDuration(), defaultInitWait), s.findFounder, req, (*tenure).init, client.Init)
	if err != nil {
		return nil, err
	}
	// The caller's next request comes here, perhaps sooner than gossip.
	formed, err := ring.FromProto(res.GetTopology())
	if err != nil {
		return nil, verdict(err)
	}
	return res, s.dir.Offer(ctx, formed)
}

func initialSettings(req *rebalancerv1.InitRequest) (ring.Settings, error) {
	policy := placement.PolicyFromProto(req.GetPolicy()).Over(placement.Policy{Replicas: DefaultReplicas, SpreadBy: DefaultSpreadBy})
	if err := policy.Validate(); err != nil {
		return ring.Settings{}, connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	vnodes := cmp.Or(req.GetVnodes(), DefaultVnodes)
	return ring.Settings{TopicPolicy: policy, VnodePolicy: policy, TargetVnodes: int(vnodes)}, checkVnodeCount(vnodes)
}

// findFounder names the lease holder that may form the cluster. With two etcds there would be two.
func (s *Service) findFounder(ctx context.Context) (string, error) {
	if _, ok := s.dir.Ring(); ok {
		return s.findWriter(ctx)
	}
	if foreign := s.foreign.Load(); foreign != nil {
		return "", *foreign
	}
	own, err := s.describeEtcd(ctx)
	if err != nil {
		return "", err
	}
	for node, lease := range survey.Leases(ctx, s.dir) {
		if lease.GetEtcdId() != own.ID {
			return "", refusal("the rebalancers on %s and %s use different etcds: give them the same --etcd, or let only one embed it",
				s.memberName(s.cfg.Node), s.memberName(node))
		}
	}
	return orVacant(own.Holder)
}

func (s *Service) memberName(id string) string { return survey.MemberName(s.dir.Members(), id) }

func (t *tenure) init(ctx context.Context, req *rebalancerv1.InitRequest) (*rebalancerv1.InitResponse, error) {
	stored, err := t.load(ctx)
	if err != nil {
		return nil, err
	}
	existing, answered, err := t.gather(ctx, stored)
	switch {
	case err != nil:
	case existing.IsZero():
		err = t.found(ctx, req, answered)
	case !existing.Forming():
		return &rebalancerv1.InitResponse{Topology: existing.Proto()}, nil
	default:
		err = t.takeOver(ctx)
	}
	if err == nil {
		err = t.form(ctx)
	}
	return &rebalancerv1.InitResponse{Topology: t.ring.Proto(), Created: true}, err
}

// found publishes the first ring, which fixes the founders for whoever completes the job.
func (t *tenure) found(ctx context.Context, req *rebalancerv1.InitRequest, answered map[string]ring.Topology) error {
	for _, id := range survey.Hosts(t.dir, membershipv1.Service_SERVICE_MEMBERSHIP) {
		if _, ok := answered[id]; !ok {
			return fmt.Errorf("waiting for %s to say whether it belongs to a cluster", t.memberName(id))
		}
	}
	settings, err := initialSettings(req)
	if err != nil {
		return err
	}
	picture := survey.Take(ctx, t.dir, ring.Topology{})
	if len(picture.Views) > 0 {
		return refusal("some nodes hold vnodes, so a cluster exists, but none has its ring: start the other nodes")
	}
	genesis := ring.Genesis{
		ClusterID: strings.ToLower(rand.Text()), Etcd: t.etcdID, Epoch: ring.Epoch{}.Next(t.cfg.Node), Settings: settings,
	}
	for _, n := range picture.Nodes {
		if n.Up {
			genesis.Nodes = append(genesis.Nodes, n.Node)
		}
	}
	if need := max(settings.VnodePolicy.Replicas, int(req.GetNodes())); len(genesis.Nodes) < need {
		return fmt.Errorf("waiting for storage nodes, %d of %d are up: start more with --join, or ask for fewer --replicas", len(genesis.Nodes), need)
	}
	for i, arc := range keyspace.Tile(settings.TargetVnodes) {
		v := ring.Vnode{ID: uint32(i + 1), Arc: arc}
		if v.Nodes, err = rebalance.Place(v.ID, picture.Nodes, settings.VnodePolicy); err != nil {
			return fmt.Errorf("waiting for storage nodes: %w", err)
		}
		genesis.Vnodes = append(genesis.Vnodes, v)
	}
	first, err := ring.New(genesis)
	if err != nil {
		return err
	}
	return t.write(ctx, ring.Topology{}, first)
}

// form starts the first ring's vnodes on their founders, and marks the ring formed once each has
// a leader. A founder that has died is not waited for: it is a dead node of the new cluster, which
// a leader brings in if it returns.
func (t *tenure) form(ctx context.Context) error {
	if t.ring.IsZero() {
		return errNotWriter
	}
	// A node takes its cluster id from the ring, and needs it before it holds anything.
	members := survey.Hosts(t.dir, membershipv1.Service_SERVICE_MEMBERSHIP)
	t.offer(ctx, t.ring, members)

	vnodes, epoch := t.ring.Placed(), t.ring.Epoch()
	var ids []uint32
	for _, v := range vnodes {
		ids = append(ids, v.ID)
	}
	if _, err := survey.Each(ctx, 2*commandTimeout, ids, func(ctx context.Context, id uint32) (rebalance.Group, error) {
		v := vnodes[slices.Index(ids, id)]
		living := slices.DeleteFunc(slices.Clone(v.Nodes), func(id string) bool { return !slices.Contains(members, id) })
		if err := t.formVnode(ctx, v, living, false); err != nil {
			return rebalance.Group{}, err
		}
		return t.raiseEpoch(ctx, epoch, id, living)
	}); err != nil {
		return err
	}
	t.spreadFirstLeaders(ctx)
	if err := t.publish(ctx, ring.Topology.Formed); err != nil {
		return err
	}
	t.offer(ctx, t.ring, members)
	t.log.InfoContext(ctx, "formed the cluster", "cluster", t.ring.ClusterID(), "vnodes", len(vnodes))
	return nil
}

// spreadFirstLeaders evens out the first elections, which the quickest node tends to win, while
// there is no caller to disturb. What it does not get done, a later round does.
func (t *tenure) spreadFirstLeaders(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := t.transfer(ctx, survey.Take(ctx, t.dir, t.ring).Plan().Transfers); err != nil {
		t.log.DebugContext(ctx, "leadership is not spread yet", "error", err)
	}
}

// formVnode starts a new vnode on each of the given founders. A majority would do for an election,
// but only a leader can bring in a founder that was missed, so one lost disk could then stop it.
func (s *Service) formVnode(ctx context.Context, v ring.Vnode, founders []string, dormant bool) error {
	request := &replicationv1.FormVnodeRequest{Vnode: v.ID, Founders: v.Nodes, ArcLo: v.Arc.Lo, ArcHi: v.Arc.Hi, Dormant: dormant}
	_, err := survey.Each(ctx, commandTimeout, founders, func(ctx context.Context, node string) (*replicationv1.FormVnodeResponse, error) {
		return s.vnodesOn(node).FormVnode(ctx, request)
	})
	if err != nil {
		return fmt.Errorf("form vnode %d: %w", v.ID, err)
	}
	return nil
}
