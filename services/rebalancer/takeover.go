package rebalancer

import (
	"context"
	"errors"
	"slices"

	"connectrpc.com/connect/v2"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

// takeOver makes the tenure the ring's writer, if it is not that already: it publishes a higher
// epoch on the newest ring that etcd or any node has. It leaves t.ring zero, with no error, when
// there is no cluster yet or the ring names another etcd.
func (t *tenure) takeOver(ctx context.Context) error {
	stored, err := t.load(ctx)
	if err != nil {
		return err
	}
	known, _ := t.dir.Ring()
	if !t.ring.IsZero() && stored.Compare(t.ring) == 0 && known.Compare(t.ring) <= 0 {
		return nil
	}
	t.ring = ring.Topology{}
	if newest := ring.Merge(known, stored); newest.IsZero() || newest.Etcd() != t.etcdID {
		return nil
	}

	newest, answered, err := t.gather(ctx, stored)
	switch {
	case err != nil || newest.Etcd() != t.etcdID:
		return err
	case t.seen.Era() > newest.Epoch().Era():
		return errors.New("an adoption by another etcd has begun: if it failed, run `braid cluster adopt` again")
	case stored.Compare(newest) < 0 && !heardEveryVnode(newest, answered):
		// A ring that this one would overwrite may be on the nodes that are silent.
		return errors.New("etcd has lost the newest ring, and too few nodes are up to rebuild it safely: " +
			"start them, or if they are gone run `braid cluster adopt`")
	}
	next, err := newest.WithEpoch(t.highestEpoch(newest).Next(t.cfg.Node))
	if err == nil {
		err = t.write(ctx, stored, next)
	}
	if err == nil {
		t.log.InfoContext(ctx, "holding the lease", "epoch", next.Epoch().Counter, "version", next.Version())
	}
	return err
}

func (t *tenure) highestEpoch(current ring.Topology) ring.Epoch {
	return slices.MaxFunc([]ring.Epoch{t.seen, current.Epoch()}, ring.Epoch.Compare)
}

// heardEveryVnode reports whether a majority of each vnode's nodes answered. A split is told to
// such a majority before it begins, so one of them knows of it.
func heardEveryVnode(current ring.Topology, answered map[string]ring.Topology) bool {
	return !slices.ContainsFunc(current.Placed(), func(v ring.Vnode) bool { return !majority(v.Nodes, answered) })
}

// holds asks etcd whether the lease still stands, and ends the tenure if it does not.
func (t *tenure) holds(ctx context.Context) error {
	description, err := t.describeEtcd(ctx)
	if err != nil {
		return err
	}
	if description.Holder != t.cfg.Node {
		t.resign(errLeaseLost)
		return errLeaseLost
	}
	t.etcdID, t.contested = description.ID, description.Contested
	return nil
}

// load checks the lease and returns the ring in etcd. If that is another cluster's, the tenure
// ends, so as not to keep the lease from its rightful holder.
func (t *tenure) load(ctx context.Context) (ring.Topology, error) {
	if err := t.holds(ctx); err != nil {
		return ring.Topology{}, err
	}
	var stored ring.Topology
	err := t.onTopology(ctx, func(ctx context.Context, client topologyv1connect.PeerTopologyServiceClient) error {
		res, err := client.Load(ctx, &topologyv1.LoadRequest{EtcdId: t.etcdID})
		if err == nil {
			stored, err = ring.FromProto(res.GetTopology())
		}
		return err
	})
	if err == nil && !stored.IsZero() && !t.belongsTo(stored) {
		err = connect.Errorf(connect.CodeFailedPrecondition, "etcd holds the ring of cluster %s, which these nodes are not part of: "+
			"--join that cluster, or use another etcd, or delete the keys under /braid/ if that cluster is gone", stored.ClusterID())
		t.foreign.Store(&err)
		t.resign(err)
	} else if err == nil {
		t.foreign.Store(nil)
	}
	return stored, err
}

// belongsTo reports whether a ring is this cluster's. Before gossip has brought one, that takes a
// member that the ring names.
func (t *tenure) belongsTo(stored ring.Topology) bool {
	if known, ok := t.dir.Ring(); ok {
		return known.ClusterID() == stored.ClusterID()
	}
	return stored.Epoch().Holder == t.cfg.Node || slices.ContainsFunc(t.dir.Members(), func(m *membershipv1.Member) bool {
		_, ok := stored.Node(m.GetId())
		return ok
	})
}

// gather returns the newest ring among etcd's and every live member's, and the members' answers.
func (t *tenure) gather(ctx context.Context, stored ring.Topology) (ring.Topology, map[string]ring.Topology, error) {
	newest, _ := t.dir.Ring()
	answers := t.offer(ctx, newest, survey.Hosts(t.dir, membershipv1.Service_SERVICE_MEMBERSHIP))
	for _, theirs := range answers {
		newest = ring.Merge(newest, theirs)
	}
	if newest = ring.Merge(newest, stored); newest.IsZero() {
		return newest, answers, nil
	}
	return newest, answers, t.dir.Offer(ctx, newest)
}
