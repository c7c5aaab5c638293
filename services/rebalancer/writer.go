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
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer/survey"
)

const recordTimeout = 3 * time.Second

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

func majority[V any](nodes []string, answered map[string]V) bool {
	count := 0
	for _, id := range nodes {
		if _, ok := answered[id]; ok {
			count++
		}
	}
	return 2*count > len(nodes)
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

// offer hands a ring to some nodes without waiting for gossip. Each answers with its own ring if
// that is newer, and else with the zero one.
func (t *tenure) offer(ctx context.Context, offered ring.Topology, nodes []string) map[string]ring.Topology {
	request := &membershipv1.OfferRequest{Ring: offered.Proto()}
	answers, _ := survey.Each(ctx, survey.Patience, nodes, func(ctx context.Context, node string) (ring.Topology, error) {
		res, err := membershipv1connect.NewPeerRingServiceClient(survey.Peer(t.dir, node)).Offer(ctx, request)
		if err != nil {
			return ring.Topology{}, err
		}
		return ring.FromProto(res.GetRing())
	})
	return answers
}

// publish writes the version that change makes of the tenure's ring.
func (t *tenure) publish(ctx context.Context, change func(ring.Topology) (ring.Topology, error)) error {
	if t.ring.IsZero() {
		return errNotWriter
	}
	next, err := change(t.ring)
	if err != nil {
		return err
	}
	return t.write(ctx, t.ring, next)
}

// write replaces stored with next in etcd. After a failure the tenure cannot know what etcd
// holds, so it must take over again.
func (t *tenure) write(ctx context.Context, stored, next ring.Topology) error {
	request := &topologyv1.PublishRequest{
		Topology: next.Proto(), ElectionKey: t.lease.Fence.Key, ElectionRevision: t.lease.Fence.Revision,
	}
	if !stored.IsZero() {
		request.PreviousVersion = new(stored.Version())
	}
	t.ring = ring.Topology{}
	err := t.onTopology(ctx, func(ctx context.Context, client topologyv1connect.PeerTopologyServiceClient) error {
		_, err := client.Publish(ctx, request)
		return err
	})
	if err == nil {
		err = t.dir.Offer(ctx, next)
	}
	if err != nil {
		return fmt.Errorf("publish version %d of the ring: %w", next.Version(), err)
	}
	t.ring = next
	return nil
}

// onTopology calls the topology services in turn, this process's first, until one that uses the
// tenure's etcd gives a verdict.
func (t *tenure) onTopology(ctx context.Context, call func(context.Context, topologyv1connect.PeerTopologyServiceClient) error) error {
	var first error
	for _, node := range inFront(t.cfg.Node, survey.Hosts(t.dir, membershipv1.Service_SERVICE_TOPOLOGY)) {
		ctx, cancel := context.WithTimeout(ctx, recordTimeout)
		err := call(ctx, topologyv1connect.NewPeerTopologyServiceClient(survey.Peer(t.dir, node)))
		cancel()
		if err == nil || connect.CodeOf(err) == connect.CodeAborted {
			return err
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, errors.New("no topology service is up: start a process with --services topology and the same --etcd"))
}

// inFront returns nodes with the preferred one first, if it is among them.
func inFront(preferred string, nodes []string) []string {
	i := max(0, slices.Index(nodes, preferred))
	return slices.Concat(nodes[i:], nodes[:i])
}
