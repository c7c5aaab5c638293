package sim_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/check"
	"github.com/braid/braid/test/sim"
)

func TestNodesKeepTheirIdentityThroughEveryKindOfRestart(t *testing.T) {
	sim.Run(t, sim.Config{}, func(t *testing.T, c *sim.Cluster) {
		n, id := c.Node("n1"), c.Node("n1").ID()
		require.NoError(t, c.Load.CallTopic(t.Context(), c.Conn(), "kept", check.Create))
		for _, down := range []func(){n.Kill, n.Crash, func() { n.CrashKeeping(50) }, func() { require.NoError(t, n.Stop()) }} {
			down()
			require.Nil(t, n.Process())
			c.Converge()
			require.Equal(t, id, n.ID())
			require.NoError(t, c.Load.CallTopic(t.Context(), n.Conn(), "kept", check.Update))
		}
	})
}
