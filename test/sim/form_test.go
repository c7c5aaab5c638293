package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

// formWithout forms two vnodes, while a founder dies before it has a replica of either.
func formWithout(t *testing.T, c *sim.Cluster, founder *sim.Node) {
	t.Helper()
	dropped := c.Drop(sim.Requests(replicationv1connect.PeerVnodeServiceFormVnodeProcedure, founder))
	formed := make(chan error, 1)
	go func() {
		_, err := c.Rebalancer().Init(t.Context(), &rebalancerv1.InitRequest{Vnodes: 2})
		formed <- err
	}()
	<-dropped.Hit()
	founder.Crash()
	dropped.Lift()
	require.NoError(t, <-formed)
}

func TestAClusterFormsThoughAFounderDiesAndTakesItInWhenItReturns(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2, Unformed: true}, func(t *testing.T, c *sim.Cluster) {
		formWithout(t, c, c.Node("n3"))
		c.CreateTopic("orders", 1)
		c.Produce("orders", 10)
		c.Verify()
	})
}

func TestStatusCountsRecordsAsSoonAsTheyAreAcknowledged(t *testing.T) {
	sim.Run(t, sim.Config{}, func(t *testing.T, c *sim.Cluster) {
		c.CreateTopic("orders", 1)
		c.Produce("orders", 3)
		require.Positive(t, c.Status().GetContents().GetBytes())
		c.Verify()
	})
}

func TestRecoveryLosesNothingWhenAMissedFounderReturnsToALoneReplica(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2, Unformed: true}, func(t *testing.T, c *sim.Cluster) {
		missed, lost := c.Node("n3"), c.Node("n2")
		formWithout(t, c, missed)
		c.CreateTopic("orders", 1)
		c.Produce("orders", 10)
		lost.Crash()
		require.NoError(t, missed.Start())
		time.Sleep(longEnough)
		require.Equal(t, rebalancerv1.Health_HEALTH_UNAVAILABLE, c.Status().GetHealth())
		_, err := c.Rebalancer().Recover(t.Context(), &rebalancerv1.RecoverRequest{Confirm: true})
		require.ErrorContains(t, err, "n2, which is down")

		giveUp(c, lost)
		c.Produce("orders", 10)
		require.Len(t, c.ReadAll("orders"), 20)
		c.Verify()
	})
}
