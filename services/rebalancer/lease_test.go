package rebalancer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/internal/etcd/etcdtest"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
)

var briefly = &rebalancerv1.InitRequest{Wait: durationpb.New(time.Second)}

func requireRefused(t *testing.T, err error, code connect.Code, text string) {
	t.Helper()
	require.ErrorContains(t, err, text)
	require.Equal(t, code, connect.CodeOf(err))
}

func TestOnlyInitFormsAClusterAndOnlyOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1")
		c.start(nil, "a", "b")
		_, err := c.via("r1").Init(t.Context(), briefly)
		requireRefused(t, err, connect.CodeUnavailable, "2 of 3 are up")
		_, err = c.via("r1").Init(t.Context(), &rebalancerv1.InitRequest{Policy: &topologyv1.Policy{Replicas: 99}})
		requireRefused(t, err, connect.CodeInvalidArgument, "replicas")
		_, err = c.via("r1").Plan(t.Context(), &rebalancerv1.PlanRequest{})
		requireRefused(t, err, connect.CodeFailedPrecondition, "braid cluster init")

		c.start(nil, "c")
		synctest.Sleep(time.Minute)
		require.True(t, c.current().IsZero())
		require.Equal(t, "braid cluster init", c.status("a").GetFindings()[0].GetCommand())

		first, err := c.via("r1").Init(t.Context(), briefly)
		require.NoError(t, err)
		require.True(t, first.GetCreated())
		require.Equal(t, []string{"a", "b", "c"}, c.holders())
		for _, n := range c.status("a").GetNodes() {
			require.GreaterOrEqual(t, n.GetVnodesLed(), uint32(2), "leadership is spread from the start")
		}

		c.etcd.Wipe()
		again, err := c.via("r1").Init(t.Context(), &rebalancerv1.InitRequest{Vnodes: 2})
		require.NoError(t, err)
		require.False(t, again.GetCreated())
		require.Equal(t, first.GetTopology().GetClusterId(), again.GetTopology().GetClusterId())
	})
}

func TestInitWaitsToHearFromEveryNode(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1")
		c.start(nil, "a", "b", "c")
		c.refuse("Offer", true)
		_, err := c.via("r1").Init(t.Context(), briefly)
		requireRefused(t, err, connect.CodeUnavailable, "whether it belongs to a cluster")
	})
}

func TestInitRefusesRebalancersOnTwoEtcds(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1")
		c.start(etcdtest.New("second"), "r2")
		c.start(nil, "a", "b", "c")
		_, err := c.via("r1").Init(t.Context(), briefly)
		requireRefused(t, err, connect.CodeFailedPrecondition, "different etcds")
	})
}

func TestAnotherClustersRingInEtcdIsLeftAlone(t *testing.T) {
	var foreign ring.Topology
	formed(t, "a b c", func(_ *testing.T, c *cluster) { foreign = c.current() })
	simulate(t, func(t *testing.T, c *cluster) {
		c.etcd.Restore(foreign)
		c.start(c.etcd, "r9")
		c.start(nil, "x", "y", "z")
		_, err := c.via("r9").Init(t.Context(), briefly)
		requireRefused(t, err, connect.CodeFailedPrecondition, foreign.ClusterID())
		require.Equal(t, foreign, c.etcd.Backup())
		require.True(t, c.current().IsZero())
	})
}

func TestTheNextHolderCompletesAFormationWithTheSameFounders(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1", "r2")
		c.start(nil, "a", "b", "c")
		c.refuse("FormVnode", true)
		_, err := c.via("r1").Init(t.Context(), briefly)
		require.Error(t, err)
		begun := c.current()
		require.True(t, begun.Forming())

		c.kill("r1")
		c.start(nil, "d")
		c.refuse("FormVnode", false)
		synctest.Sleep(5 * time.Second)
		require.False(t, c.current().Forming())
		require.Equal(t, begun.Vnodes(), c.current().Vnodes())
		require.Equal(t, []string{"a", "b", "c"}, c.holders())
	})
}

func TestAFormationOutlivesAMinorityOfItsFounders(t *testing.T) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1")
		c.start(nil, "a", "b", "c")
		c.refuse("FormVnode", true)
		_, err := c.via("r1").Init(t.Context(), briefly)
		require.Error(t, err)

		c.kill("b", "c")
		c.refuse("FormVnode", false)
		synctest.Sleep(time.Minute)
		require.True(t, c.current().Forming())

		c.start(nil, "b", "c/wiped")
		synctest.Sleep(time.Minute)
		require.False(t, c.current().Forming())
		require.Equal(t, []string{"a", "b", "c/wiped"}, c.holders())
	})
}

func TestAHolderThatMissedItsExpiryStandsDown(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.etcd.ExpireLease()
		_, err := c.via("r1").SetPaused(t.Context(), &rebalancerv1.SetPausedRequest{Paused: true})
		require.NoError(t, err)
		synctest.Sleep(time.Minute)
		require.Equal(t, ring.Epoch{Counter: 2, Holder: "r2"}, c.current().Epoch())
		for _, g := range c.groups {
			require.Equal(t, c.current().Epoch(), g.epoch)
		}
	})
}

func TestTheHolderRepublishesAboveAnEpochThatOnlyAVnodeRemembers(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.edit(func() { c.groups[3].epoch = ring.Epoch{Counter: 7, Holder: "forgotten"} })
		synctest.Sleep(10 * time.Second)
		require.Equal(t, ring.Epoch{Counter: 8, Holder: "r1"}, c.current().Epoch())
	})
}

func TestAnEmptyEtcdIsRefilledOnlyOnceEnoughNodesAnswer(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		before := c.current()
		c.kill("a", "b")
		c.etcd.Wipe()
		synctest.Sleep(time.Minute)
		require.True(t, c.etcd.Backup().IsZero())
		require.Contains(t, c.status("c").GetTrouble(), "too few nodes")

		c.start(nil, "b")
		synctest.Sleep(5 * time.Second)
		require.Greater(t, c.etcd.Backup().Version(), before.Version())
		require.Equal(t, before.Vnodes(), c.etcd.Backup().Vnodes())
	})
}

func TestAdoptionLeavesOneWriterWhileBothEtcdsRun(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		c.start(etcdtest.New("second"), "r3")
		synctest.Sleep(time.Minute)
		require.Equal(t, "first", c.current().Etcd(), "nothing adopts by itself")
		_, err := c.via("r1").Adopt(t.Context(), &rebalancerv1.AdoptRequest{})
		requireRefused(t, err, connect.CodeFailedPrecondition, "adopt NODE")

		for range 2 {
			res, err := c.via("r1").Adopt(t.Context(), &rebalancerv1.AdoptRequest{Node: "r3"})
			require.NoError(t, err)
			require.Equal(t, "second", res.GetEtcdId())
		}
		_, err = c.via("r1").SetPaused(t.Context(), &rebalancerv1.SetPausedRequest{Paused: true})
		require.NoError(t, err, "a rebalancer that stands by passes commands on")
		adopted := c.current()
		synctest.Sleep(time.Minute)
		require.Equal(t, adopted, c.current())
		require.EqualValues(t, 1, adopted.Epoch().Era())
	})
}

func TestAHolderDoesNotOutbidAnAdoptionInProgress(t *testing.T) {
	formed(t, "a b c", func(t *testing.T, c *cluster) {
		before := c.current()
		c.edit(func() { c.groups[1].epoch = before.Epoch().NextEra("elsewhere") })
		synctest.Sleep(time.Minute)
		require.Equal(t, before, c.current())
		require.Contains(t, c.status("a").GetTrouble(), "braid cluster adopt")

		_, err := c.via("r1").Adopt(t.Context(), &rebalancerv1.AdoptRequest{})
		require.NoError(t, err)
		require.EqualValues(t, 2, c.current().Epoch().Era())
	})
}
