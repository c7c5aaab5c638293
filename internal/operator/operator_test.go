package operator_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

// script is a node that gives its answers in turn, and then repeats the last.
type script struct {
	rebalancerv1connect.UnimplementedRebalancerServiceHandler
	mu       sync.Mutex
	removals []error
	statuses []*rebalancerv1.GetStatusResponse
}

func (s *script) next[T any](answers *[]T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := (*answers)[0]
	if len(*answers) > 1 {
		*answers = (*answers)[1:]
	}
	return answer
}

func (s *script) Remove(context.Context, *rebalancerv1.RemoveRequest) (*rebalancerv1.RemoveResponse, error) {
	return &rebalancerv1.RemoveResponse{}, s.next(&s.removals)
}

func (s *script) GetStatus(context.Context, *rebalancerv1.GetStatusRequest) (*rebalancerv1.GetStatusResponse, error) {
	return s.next(&s.statuses), nil
}

// rig is an operator who knows the addresses of the hosts a and b.
type rig struct {
	*operator.Cluster
	t        *testing.T
	network  *memnet.Network
	progress strings.Builder
}

func simulate(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, network: memnet.New()}
		r.Cluster = operator.New(operator.Config{
			Addrs: []string{"a:7400", "b:7400"}, Network: r.network.Host("operator"), Timeout: time.Minute, Progress: &r.progress,
		})
		defer r.Close()
		test(t, r)
	})
}

func (r *rig) serve(host string, s *script) (stop func()) {
	procedures := connect.NewServer()
	rebalancerv1connect.RegisterRebalancerServiceHandler(procedures, s)
	rebalancerv1connect.RegisterStatusServiceHandler(procedures, s)
	server, err := rpc.Listen(rpc.ServerConfig{Network: r.network.Host(host), Addr: host + ":7400"})
	require.NoError(r.t, err)
	go func() { _ = server.Serve(rpc.Mux(procedures)) }() // a failure shows as no answer
	r.t.Cleanup(server.Close)
	return server.Close
}

func TestARemovalWaitsOutWhatMayPassButNotARefusalNorForEver(t *testing.T) {
	busy, refused := connect.NewError(connect.CodeUnavailable, "a split is pending"), connect.NewError(connect.CodeFailedPrecondition, "drain it first")
	simulate(t, func(t *testing.T, r *rig) {
		r.serve("a", &script{removals: []error{busy, busy, nil, refused, busy}})
		_, err := r.Remove(t.Context(), "n2")
		require.NoError(t, err)
		require.Equal(t, "a split is pending (trying again)\n", r.progress.String())
		_, err = r.Remove(t.Context(), "n2")
		require.ErrorContains(t, err, "drain it first")
		_, err = r.Remove(t.Context(), "n2")
		require.ErrorContains(t, err, "a split is pending")
	})
}

func TestADrainIsFollowedThroughAnotherAddressWhenItsNodeGoes(t *testing.T) {
	left := func(version uint64, replicas uint32) *rebalancerv1.GetStatusResponse {
		return &rebalancerv1.GetStatusResponse{RingVersion: version, Holder: "n1", Nodes: []*rebalancerv1.NodeSummary{
			{Id: "id", State: topologyv1.NodeState_NODE_STATE_DRAINING, VnodeReplicas: replicas, Drained: replicas == 0},
		}}
	}
	simulate(t, func(t *testing.T, r *rig) {
		stop := r.serve("a", &script{statuses: []*rebalancerv1.GetStatusResponse{left(6, 0), left(7, 2)}})
		require.NoError(t, r.Connect(t.Context()))
		drained := make(chan error)
		go func() {
			drained <- r.AwaitDrain(t.Context(), &rebalancerv1.DrainResponse{Id: "id", Name: "n2", RingVersion: 7})
		}()
		time.Sleep(time.Second + time.Millisecond)
		r.serve("b", &script{statuses: []*rebalancerv1.GetStatusResponse{left(8, 1), left(9, 0)}})
		stop()
		require.NoError(t, <-drained)
		require.Regexp(t, `(?s)^left on n2: vnode replicas 2,.*left on n2: vnode replicas 1,`, r.progress.String())
	})
}
