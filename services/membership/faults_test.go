package membership_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
)

func TestEveryMemberLearnsOfADeath(t *testing.T) {
	for name, fault := range map[string]func(*node){
		"killed":      (*node).kill,
		"black-holed": func(n *node) { n.c.net.Isolate(n.host) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				nodes := c.form(5)
				defer c.forbidDeaths(nodes[1:]...)()
				fault(nodes[0])
				c.awaitDead(nodes[1:], nodes[0])
				require.False(c, nodes[1].view(nodes[0]).GetLeft())
				require.Len(c, nodes[1].dir.Hosting(membershipv1.Service_SERVICE_REPLICATION), 4)
			})
		})
	}
}

func TestLastSurvivorLearnsOfTheOthersDeaths(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		nodes[0].kill()
		nodes[1].kill()
		c.awaitDead(nodes[2:], nodes[:2]...)
	})
}

func TestGracefulLeaveIsKnownAtOnceAndUndoneByAStart(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(4)
		nodes[0].stop()
		synctest.Wait()
		for _, n := range nodes[1:] {
			require.Equal(c, dead, n.view(nodes[0]).GetStatus())
			require.True(c, n.view(nodes[0]).GetLeft())
		}
		nodes[0].start()
		c.awaitAlive(nodes...)
		require.False(c, nodes[1].view(nodes[0]).GetLeft())
	})
}

func TestNewcomerLearnsHowLongAMemberHasBeenDead(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(2)
		nodes[1].kill()
		c.awaitDead(nodes[:1], nodes[1])
		since := nodes[0].view(nodes[1]).GetDeadSince().AsTime()
		time.Sleep(5 * time.Minute)

		newcomer := c.add("new", "n0:1").start()
		c.awaitDead([]*node{newcomer}, nodes[1])
		require.Equal(c, since, newcomer.view(nodes[1]).GetDeadSince().AsTime())
	})
}

func TestAllRestartWhileOldRumoursOfDeathCirculate(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(5)
		require.NoError(c, nodes[0].setAttributes("n1", map[string]string{"rack": "old"}))
		c.awaitAlive(nodes...)
		stale := &membershipv1.Gossip{From: nodes[0].view(nodes[0])}
		require.NoError(c, nodes[1].setAttributes("", map[string]string{"rack": "new"}))
		for _, n := range nodes {
			c.net.Isolate(n.host)
		}
		for i, n := range nodes {
			c.awaitDead(append(nodes[:i:i], nodes[i+1:]...), n)
			stale.Rumours = append(stale.Rumours, &membershipv1.Rumour{Member: nodes[(i+1)%len(nodes)].view(n)})
		}
		for _, n := range nodes {
			n.kill()
		}
		c.net.Heal()

		for _, n := range nodes {
			n.cfg.Join = nil
			n.start()
			_, err := membershipv1connect.NewPeerGossipServiceClient(n.pool.Local()).Ping(c.Context(), &membershipv1.PingRequest{Gossip: stale})
			require.NoError(c, err)
		}
		c.awaitAlive(nodes...)
		require.Equal(c, map[string]string{"rack": "new"}, nodes[4].view(nodes[1]).GetAttributes())
	})
}

func TestMemberWhoseDiskWentBackInTimeOutranksItsFormerSelf(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		n := nodes[1]
		n.kill()
		backup := n.snapshot()
		for range 3 {
			n.start()
			require.NoError(c, n.setAttributes("", map[string]string{"rack": "lost"}))
			c.awaitAlive(nodes...)
			n.kill()
		}
		n.disk = backup
		n.start()
		c.awaitAlive(nodes...)
		require.Empty(c, nodes[0].view(n).GetAttributes())
	})
}

func TestOneBadMemberGetsNoHealthyOneDeclaredDead(t *testing.T) {
	for name, trouble := range map[string]func(c *cluster, bad *node, lossy *atomic.Bool){
		"slow": func(c *cluster, bad *node, _ *atomic.Bool) {
			for _, n := range c.nodes {
				c.net.Delay(bad.host, n.host, 1500*time.Millisecond)
				c.net.Delay(n.host, bad.host, 1500*time.Millisecond)
			}
			time.Sleep(time.Minute)
		},
		"lossy": func(_ *cluster, _ *node, lossy *atomic.Bool) {
			lossy.Store(true)
			time.Sleep(time.Minute)
			lossy.Store(false)
		},
		"flapping": func(c *cluster, bad *node, _ *atomic.Bool) {
			for _, away := range []time.Duration{1, 2, 3, 5, 8, 13, 40} {
				c.net.Isolate(bad.host)
				time.Sleep(away * time.Second)
				c.net.Rejoin(bad.host)
				time.Sleep(2 * time.Second)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(c *cluster) {
				healthy := c.form(4)
				var lossy atomic.Bool
				bad := c.add("bad", "n0:1")
				bad.intercept = []connect.ClientInterceptor{func(next connect.ClientFunc) connect.ClientFunc {
					return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
						if lossy.Load() && rand.IntN(10) < 7 {
							<-ctx.Done()
						}
						return next(ctx, spec)
					}
				}}
				bad.start()
				c.awaitAlive(c.nodes...)

				defer c.forbidDeaths(healthy...)()
				trouble(c, bad, &lossy)
				c.net.Heal()
				c.awaitAlive(c.nodes...)
			})
		})
	}
}

func TestPartitionHealsWithNoDeathInsideEitherSide(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(6)
		left, right := nodes[:3], nodes[3:]
		for _, n := range right { // only calls on the dead can heal it
			n.stop()
			n.cfg.Join = nil
			n.start()
		}
		c.awaitAlive(nodes...)
		defer c.forbidDeaths(left...)()
		defer c.forbidDeaths(right...)()
		for _, l := range left {
			for _, r := range right {
				c.net.Cut(l.host, r.host)
				c.net.Cut(r.host, l.host)
			}
		}
		c.awaitDead(left, right...)
		c.awaitDead(right, left...)
		time.Sleep(10 * time.Second)

		c.net.Heal()
		c.awaitAlive(nodes...)
	})
}

func TestOneWayCutIsBridgedByIndirectProbes(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		c.net.Cut("n0", "n1")
		synctest.Sleep(time.Minute)
		require.True(c, agreeAlive(nodes))
		for _, n := range nodes {
			require.EqualValues(c, 1, n.view(n).GetIncarnation(), "%s had to refute a suspicion", n.host)
		}
	})
}

// accuse tells n that it is suspect at its present incarnation, and returns its answer.
func accuse(n *node) *membershipv1.Member {
	synctest.Wait()
	self := n.view(n)
	rumour := &membershipv1.Rumour{Member: &membershipv1.Member{
		Id: self.GetId(), PeerAddress: self.GetPeerAddress(), Status: membershipv1.Status_STATUS_SUSPECT, Incarnation: self.GetIncarnation(),
	}}
	res, err := membershipv1connect.NewPeerGossipServiceClient(n.pool.Local()).
		Ping(n.c.Context(), &membershipv1.PingRequest{Gossip: &membershipv1.Gossip{Rumours: []*membershipv1.Rumour{rumour}}})
	require.NoError(n.c, err)
	return res.GetGossip().GetFrom()
}

func TestMemberWithAHungDiskStillRefutes(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		defer c.forbidDeaths(nodes...)()
		unhang := make(chan struct{})
		defer close(unhang)
		nodes[0].breakDisk(func() error {
			<-unhang
			return nil
		})
		require.EqualValues(c, 2, accuse(nodes[0]).GetIncarnation())
		require.EqualValues(c, 3, accuse(nodes[0]).GetIncarnation())
		time.Sleep(10 * time.Second)
		c.awaitAlive(nodes...)
	})
}

func TestIncarnationIsNeverAnnouncedAheadOfTheDisk(t *testing.T) {
	simulate(t, func(c *cluster) {
		n := c.add("a").start()
		n.breakDisk(func() error { return errors.New("no space left") })
		var highest uint64
		for range 100 {
			highest = accuse(n).GetIncarnation()
		}
		n.kill()
		n.diskFault.Store(nil)
		n.start()
		require.Greater(c, n.view(n).GetIncarnation(), highest)
	})
}
