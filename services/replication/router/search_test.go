package router

import (
	"testing"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

func halves(t *testing.T) ring.Topology {
	low, high := keyspace.All().Halves()
	topology, err := ring.New(ring.Genesis{
		ClusterID: "cluster", Etcd: "etcd", Epoch: ring.Epoch{}.Next("a"),
		Vnodes: []ring.Vnode{{ID: 1, Arc: low, Nodes: []string{"a", "b", "c"}}, {ID: 2, Arc: high, Nodes: []string{"a", "b", "c"}}},
	})
	require.NoError(t, err)
	return topology
}

func refusal(reason logv1.Reason, coordinator string) error {
	return fault.With(connect.NewError(connect.CodeUnavailable, "not here"), &logv1.ErrorDetail{Reason: reason, Coordinator: coordinator})
}

func TestASearchFollowsOneHintAtOnceAndOtherwiseGoesRoundTheNodes(t *testing.T) {
	topology := halves(t)
	r := &Router{Ring: func() (ring.Topology, bool) { return topology, true }, Leader: func(uint32) string { return "" }}
	var s search
	next := func() string {
		_, node, err := r.choose(&logv1.RouteRequest{Topic: "t"}, &s)
		require.NoError(t, err)
		return node
	}
	var tried []string
	for range 3 {
		tried = append(tried, next())
		require.False(t, s.learn(tried[len(tried)-1], refusal(logv1.Reason_REASON_NOT_COORDINATOR, "")))
	}
	require.ElementsMatch(t, []string{"a", "b", "c"}, tried)

	require.True(t, s.learn("a", refusal(logv1.Reason_REASON_NOT_COORDINATOR, "d")))
	require.Equal(t, "d", next())
	require.False(t, s.learn("d", refusal(logv1.Reason_REASON_NOT_COORDINATOR, "a")), "two nodes that name each other")
}

func TestADisownedCallTriesTheTargetAndTheSourceOfASplitInTurn(t *testing.T) {
	topology, err := halves(t).Formed()
	require.NoError(t, err)
	hash := keyspace.HashString("t")
	source := topology.Owner(hash).ID
	topology, err = topology.BeginSplit(3, hash, []string{"d"})
	require.NoError(t, err)

	var s search
	for _, want := range []uint32{source, 3, source, 3} {
		require.Equal(t, want, locate(topology, &logv1.CreateTopicRequest{Name: "t"}, s.moving).ID)
		s.learn("a", refusal(logv1.Reason_REASON_MOVING, ""))
	}
}
