package topology_test

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/etcd/etcdtest"
	"github.com/braid/braid/internal/notify"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/topology"
)

type fixture struct {
	*topology.Service
	etcd    *etcdtest.Fake
	ring    atomic.Value
	changed notify.Broadcast
	// first publishes version 0 under a valid lease.
	first *topologyv1.PublishRequest
}

func (f *fixture) Ring() (ring.Topology, bool) {
	current, ok := f.ring.Load().(ring.Topology)
	return current, ok
}

func (f *fixture) Changed() <-chan struct{} { return f.changed.Next() }

func (f *fixture) Offer(_ context.Context, offered ring.Topology) error {
	f.ring.Store(offered)
	f.changed.Raise()
	return nil
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{etcd: etcdtest.New("e")}
	var err error
	f.Service, err = topology.New(topology.Config{Directory: f, Etcd: f.etcd, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	lease, err := f.etcd.Campaign(t.Context(), "holder")
	require.NoError(t, err)
	first, err := ring.New(ring.Genesis{ClusterID: "c", Etcd: "e", Vnodes: []ring.Vnode{{ID: 1, Arc: keyspace.All(), Nodes: []string{"a", "b"}}}})
	require.NoError(t, err)
	f.first = &topologyv1.PublishRequest{Topology: first.Proto(), ElectionKey: lease.Fence.Key, ElectionRevision: lease.Fence.Revision}
	return f
}

func TestReadsFollowGossipAndNeedNoEtcd(t *testing.T) {
	f := newFixture(t)
	_, err := f.GetTopology(t.Context(), &topologyv1.GetTopologyRequest{})
	require.ErrorContains(t, err, "braid cluster init")
	_, err = f.Publish(t.Context(), f.first)
	require.NoError(t, err)
	f.etcd.SetDown(true)

	route, err := f.RouteTopic(t.Context(), &topologyv1.RouteTopicRequest{Topic: "orders"})
	require.NoError(t, err)
	require.Equal(t, "a", route.GetServer())

	server := connect.NewServer()
	f.Register(server)
	watch, err := topologyv1connect.NewTopologyServiceClient(connect.NewClient(connectinprocess.New(server))).
		WatchTopology(t.Context(), &topologyv1.WatchTopologyRequest{})
	require.NoError(t, err)
	defer watch.Close()
	for version := range uint64(3) {
		res, err := watch.Receive()
		require.NoError(t, err)
		require.Equal(t, version, res.GetTopology().GetVersion())
		current, _ := f.Ring()
		next, err := current.Formed()
		require.NoError(t, err)
		require.NoError(t, f.Offer(t.Context(), next))
	}
}

func TestARefusedPublishReachesNeitherEtcdNorGossip(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*fixture)
		code  connect.Code
	}{
		"an expired lease":       {func(f *fixture) { f.etcd.ExpireLease() }, connect.CodeAborted},
		"another etcd":           {func(f *fixture) { f.first.Topology.EtcdId = "other" }, connect.CodeFailedPrecondition},
		"a malformed ring":       {func(f *fixture) { f.first.Topology.Vnodes = nil }, connect.CodeInvalidArgument},
		"no ring":                {func(f *fixture) { f.first.Topology = nil }, connect.CodeInvalidArgument},
		"a version that is kept": {func(f *fixture) { f.first.PreviousVersion = new(uint64(0)) }, connect.CodeInvalidArgument},
		"a version that gossip has": {func(f *fixture) {
			known, _ := ring.FromProto(f.first.GetTopology())
			f.ring.Store(known)
		}, connect.CodeAborted},
	} {
		f := newFixture(t)
		c.spoil(f)
		before, _ := f.Ring()
		_, err := f.Publish(t.Context(), f.first)
		require.Equal(t, c.code, connect.CodeOf(err), name)
		after, _ := f.Ring()
		require.Equal(t, before, after, name)
		require.True(t, f.etcd.Backup().IsZero(), name)
	}
}
