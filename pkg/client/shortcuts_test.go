package client_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/test/sim"
)

func (r *rig) createAtOnce(prefix string) {
	var callers errgroup.Group
	for i := range 30 {
		callers.Go(func() error { _, err := r.client.CreateTopic(r.ctx, fmt.Sprint(prefix, i), nil); return err })
	}
	require.NoError(r.t, callers.Wait())
}

// enterElsewhere gives the rig a client whose first address is not that of the coordinator, which it returns.
func (r *rig) enterElsewhere() *sim.Node {
	coordinator := r.Coordinator(topic)
	r.client = r.dial(client.Config{Addrs: []string{r.Others(coordinator)[0].Addr, coordinator.Addr}})
	return coordinator
}

func TestABurstOfCallsFindsItsWayStraightToTheCoordinator(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.enterElsewhere()
		passedOn := r.Intercept(func(m sim.Message) bool {
			return m.Procedure == logv1connect.TopicServiceCreateTopicProcedure && !m.Reply && m.Caller != sim.ClientHost
		}, func(context.Context, sim.Message) error { return nil })
		r.createAtOnce("first")
		detours := passedOn.Hits()
		require.Positive(t, detours)
		time.Sleep(10 * time.Millisecond)
		r.createAtOnce("second")
		require.Equal(t, detours, passedOn.Hits())
	})
}

func TestAChangeTakesNoShortcutToACoordinatorThatHasFallenSilent(t *testing.T) {
	simulate(t, sim.Config{}, func(_ *testing.T, r *rig) {
		coordinator := r.enterElsewhere()
		r.createAtOnce("first")
		time.Sleep(10 * time.Millisecond)
		coordinator.Pause()
		time.Sleep(time.Second)
		r.createAtOnce("second")
		coordinator.Resume()
	})
}
