package membership_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

func TestThreeMembersMeetWithoutWaitingForAProbe(t *testing.T) {
	simulate(t, func(c *cluster) {
		for _, host := range []string{"c", "b", "a"} { // the seed comes last
			c.add(host, "a:1").start()
		}
		synctest.Sleep(100 * time.Millisecond)
		require.True(c, agreeAlive(c.nodes))

		res, err := c.nodes[0].api.ListMembers(c.Context(), &membershipv1.ListMembersRequest{})
		require.NoError(c, err)
		require.Equal(c, c.nodes[0].cfg.Node, res.GetSelf())
		require.Len(c, res.GetMembers(), 3)
		first := res.GetMembers()[0]
		require.Equal(c, []string{"a", "a:1", "a:1"}, []string{first.GetName(), first.GetPeerAddress(), first.GetClientAddress()})
		require.Equal(c, c.nodes[2].cfg.Services, first.GetServices())
	})
}

func TestJoinKeepsTryingAndResolvesTheNameAnew(t *testing.T) {
	simulate(t, func(c *cluster) {
		var hosts atomic.Pointer[[]string]
		a, b := c.add("a", "seeds:1"), c.add("b").start()
		a.cfg.Resolve = func(context.Context, string) ([]string, error) {
			if known := hosts.Load(); known != nil {
				return *known, nil
			}
			return nil, errors.New("no such host")
		}
		a.start()
		time.Sleep(time.Minute)
		hosts.Store(&[]string{"a", "nobody"})
		time.Sleep(time.Minute)
		require.Len(c, a.dir.Members(), 1)

		hosts.Store(&[]string{"a", "nobody", "b"})
		c.awaitAlive(a, b)
	})
}

func TestSeedWithoutAPortIsRefused(t *testing.T) {
	simulate(t, func(c *cluster) {
		_, err := c.add("a", "seed").open()
		require.ErrorContains(c, err, `cannot join "seed": give a host and a port`)
	})
}

func TestLargeClusterFormsThroughOneSeed(t *testing.T) {
	simulate(t, func(c *cluster) {
		require.Len(c, c.form(36)[35].dir.Members(), 36)
	})
}

func TestRestartNeedsNoSeedAndMayChangeAddress(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		time.Sleep(time.Second)
		moved := nodes[2]
		before := moved.view(moved).GetIncarnation()
		moved.kill()
		c.awaitDead(nodes[:2], moved)

		moved.host, moved.cfg.Join = "elsewhere", nil
		moved.start()
		require.Greater(c, moved.view(moved).GetIncarnation(), before)
		c.awaitAlive(nodes...)
		require.Equal(c, "elsewhere:1", nodes[0].view(moved).GetPeerAddress())
	})
}

func TestWipedDiskIsANewMemberAndDoesNotAnswerForTheOld(t *testing.T) {
	simulate(t, func(c *cluster) {
		nodes := c.form(3)
		old := nodes[0]
		old.kill()
		wiped := c.add(old.host).start() // it was the seed, so the others have to find it

		c.awaitDead(nodes[1:], old)
		c.awaitAlive(wiped, nodes[1], nodes[2])
		time.Sleep(10 * time.Second)
		require.Equal(c, dead, nodes[1].view(old).GetStatus())
		require.Equal(c, dead, wiped.view(old).GetStatus())
		require.NoError(c, nodes[1].setAttributes(old.host, map[string]string{"disk": "new"}), "the name means the live one")
		synctest.Wait()
		require.Equal(c, "new", wiped.view(wiped).GetAttributes()["disk"])
	})
}
