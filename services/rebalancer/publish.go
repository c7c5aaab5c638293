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

var errNotWriter = errors.New("the lease holder has yet to take over the ring")
