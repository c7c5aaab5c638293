package membership_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

func (c *cluster) genesis(id string) ring.Topology {
	return c.must(ring.New(ring.Genesis{
		ClusterID: id,
		Etcd:      "etcd",
		Vnodes:    []ring.Vnode{{ID: 1, Arc: keyspace.All(), Nodes: []string{"somewhere"}}},
	}))
}

func (c *cluster) must(topology ring.Topology, err error) ring.Topology {
	require.NoError(c, err)
	return topology
}

func (n *node) offer(topology ring.Topology) {
	require.NoError(n.c, n.dir.Offer(n.c.Context(), topology))
}

func (n *node) holds(want ring.Topology) bool {
	held, _ := n.dir.Ring()
	return held.Compare(want) == 0
}

func (c *cluster) awaitRing(want ring.Topology, nodes ...*node) {
	c.Helper()
	c.await("all hold the ring", func() bool { return all(nodes, func(n *node) bool { return n.holds(want) }) })
}

func TestFirstRingSpreadsAtOnceAndNamesTheCluster(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		time.Sleep(time.Second)
		require.ErrorContains(c, nodes[2].service.Ready(), "braid cluster init")

		first := c.genesis("blue")
		nodes[0].offer(first)
		require.True(c, nodes[0].holds(first))
		synctest.Wait()
		for _, n := range nodes {
			require.True(c, n.holds(first))
			require.Equal(c, "blue", n.clusterID())
			require.NoError(c, n.service.Ready())
		}
	})
}

func TestOlderRingChangesNothingAndAClashIsSettledAlike(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		first := c.genesis("blue")
		one := c.must(first.WithEpoch(ring.Epoch{Counter: 1, Holder: "x"}))
		other := c.must(first.WithEpoch(ring.Epoch{Counter: 1, Holder: "y"}))
		c.net.Isolate("n0")
		nodes[0].offer(other)
		nodes[1].offer(one)
		nodes[1].offer(first)
		c.awaitRing(one, nodes[1:]...)
		time.Sleep(10 * time.Second)

		c.net.Heal()
		c.awaitRing(ring.Merge(one, other), nodes...)
	})
}

func TestRingSurvivesAPowerCutAndAnAbsentMemberCatchesUp(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(2)
		first := c.genesis("blue")
		nodes[0].offer(first)
		c.awaitRing(first, nodes...)
		nodes[1].kill()
		second := c.must(first.Formed())
		nodes[0].offer(second)
		nodes[0].kill()

		require.True(c, nodes[1].start().holds(first))
		require.True(c, nodes[0].start().holds(second))
		c.awaitRing(second, nodes...)
	})
}

func TestRingThatCannotBeStoredIsTakenLater(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(2)
		first := c.genesis("blue")
		nodes[1].breakDisk(func() error { return errors.New("no space left") })
		require.Equal(c, connect.CodeUnavailable, connect.CodeOf(nodes[1].dir.Offer(c.Context(), first)))
		nodes[0].offer(first)
		time.Sleep(5 * time.Second)
		require.False(c, nodes[1].holds(first))

		nodes[1].diskFault.Store(nil)
		c.awaitRing(first, nodes...)
	})
}

func TestDamagedRingIsFetchedFromAPeer(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(2)
		first := c.genesis("blue")
		nodes[1].offer(first)
		c.awaitRing(first, nodes...)
		nodes[1].kill()
		nodes[1].damage("ring")
		nodes[1].start()
		c.awaitRing(first, nodes...)
	})
}

func TestClustersNeverMix(t *testing.T) {
	simulate(t, func(c *cluster) {
		blue, green := c.add("blue").start(), c.add("green").start()
		blue.offer(c.genesis("blue"))
		foreign := c.must(c.genesis("green").Formed())
		green.offer(foreign)
		err := blue.dir.Offer(c.Context(), foreign)
		require.Equal(c, connect.CodeFailedPrecondition, connect.CodeOf(err))
		require.ErrorContains(c, err, "cluster green does not mix with cluster blue")

		green.stop()
		green.cfg.Join = []string{"blue:1"}
		green.start()
		torn := c.add("torn", "blue:1", "green:1").start()
		time.Sleep(time.Minute)
		require.Nil(c, blue.view(green))
		require.Nil(c, green.view(blue))
		require.True(c, blue.holds(c.genesis("blue")))

		home, away := blue, green
		if torn.clusterID() == "green" {
			home, away = green, blue
		}
		require.Nil(c, torn.view(away))
		require.Nil(c, away.view(torn))
		c.awaitAlive(home, torn)
	})
}

func TestDeadMembersAreForgottenUnlessTheyMayHoldData(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(4)
		survivors, removed, storage := nodes[:2], nodes[2], nodes[3]
		seed := c.add("seed", "n0:1")
		seed.cfg.Services = []membershipv1.Service{membershipv1.Service_SERVICE_MEMBERSHIP}
		seed.start()
		c.awaitAlive(c.nodes...)
		for _, n := range []*node{removed, storage, seed} {
			n.kill()
		}
		nodes[0].offer(c.must(c.genesis("blue").WithNodes(ring.Node{ID: removed.cfg.Node, State: ring.Removed})))

		time.Sleep(2 * time.Minute)
		for _, n := range survivors {
			require.Nil(c, n.view(removed))
			require.Equal(c, dead, n.view(seed).GetStatus())
		}
		survivors[1].kill() // the hour below costs less with one member
		time.Sleep(time.Hour)
		require.Nil(c, survivors[0].view(seed))
		require.Equal(c, dead, survivors[0].view(storage).GetStatus())
	})
}
