package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

func TestAClusterFormsThoughAFounderDiesAndTakesItInWhenItReturns(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2, Unformed: true}, func(t *testing.T, c *sim.Cluster) {
		founder := c.Node("n3")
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
