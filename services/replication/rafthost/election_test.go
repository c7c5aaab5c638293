package rafthost_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost"
)

// The limits in this file are in fake time: they pin down timeouts, not the speed of a machine.

const manyGroups = 30

func (c *cluster) formMany() {
	for id := range uint32(manyGroups) {
		c.form(id, "a", "b", "c")
	}
	c.eventually("leaders", func() bool { return c.allLed(nil) })
	time.Sleep(time.Second)
}

// allLed reports whether every group has a node that claims to lead it, other than but.
func (c *cluster) allLed(but *node) bool { return c.led(but) == manyGroups }

func (c *cluster) led(but *node) int {
	led := map[uint32]bool{}
	for _, n := range c.nodes {
		if n != but && n.process != nil {
			for _, g := range n.host.Groups() {
				if g.Leader() == n.id {
					led[g.ID()] = true
				}
			}
		}
	}
	return len(led)
}

func TestANewGroupAndARestartedClusterElectAtOnce(t *testing.T) {
	run(t, "a b c", func(_ *testing.T, c *cluster) {
		for id := range uint32(manyGroups) {
			c.form(id, "a", "b", "c")
		}
		c.within(100*time.Millisecond, "first leaders", func() bool { return c.allLed(nil) })
		for _, n := range c.nodes {
			n.kill()
		}
		for _, n := range c.nodes {
			time.Sleep(time.Second)
			n.start()
		}
		c.within(100*time.Millisecond, "leaders after the restart", func() bool { return c.allLed(nil) })
	})
}

func TestAKilledLeaderIsSucceededWithoutATimeout(t *testing.T) {
	run(t, "a b c", func(t *testing.T, c *cluster) {
		c.formMany()
		for _, n := range c.nodes {
			n.kill()
			c.within(50*time.Millisecond, "new leaders", func() bool { return c.allLed(nil) })
			tenures := c.tenures()
			n.start()
			time.Sleep(2 * time.Second)
			require.Equal(t, tenures, c.tenures(), "a node that returns deposes nobody")
		}
	})
}

func TestASilentLeaderIsSucceededAndStepsDown(t *testing.T) {
	run(t, "a b c", func(_ *testing.T, c *cluster) {
		c.formMany()
		silent := c.leader(vnode)
		c.net.Isolate(silent.id)
		c.within(850*time.Millisecond, "new leaders", func() bool {
			return c.allLed(silent) && silent.group(vnode).Leader() == ""
		})
	})
}

func TestPartialCutsCauseAtMostOneElection(t *testing.T) {
	type link [2]int // 0 is the leader
	for name, test := range map[string]struct {
		cuts      []link
		elections int64
	}{
		"leader to one follower": {[]link{{0, 1}}, 0},
		"one follower to leader": {[]link{{1, 0}}, 0},
		"leader and a follower":  {[]link{{0, 1}, {1, 0}}, 0},
		"the two followers":      {[]link{{1, 2}, {2, 1}}, 0},
		"a deaf follower":        {[]link{{0, 1}, {2, 1}}, 0},
		"a deaf leader":          {[]link{{1, 0}, {2, 0}}, 1},
		"a mute leader":          {[]link{{0, 1}, {0, 2}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
				first, second := c.followers(leader)
				ids, before := []string{leader.id, first.id, second.id}, c.tenures()
				for _, cut := range test.cuts {
					c.net.Cut(ids[cut[0]], ids[cut[1]])
				}
				for range 6 {
					time.Sleep(2 * time.Second)
					c.put("k")
				}
				c.net.Heal()
				require.Equal(t, 6, c.converge("a", "b", "c")["k"])
				require.Equal(t, test.elections, c.tenures()-before)
			})
		})
	}
}

func TestSlowDisksAndMachinesCauseNoElection(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		before := c.tenures()
		leader.syncDelay.Store(int64(1500 * time.Millisecond))
		for range 4 {
			c.put("k")
		}
		leader.applying.shut()
		time.AfterFunc(5*time.Second, leader.applying.open)
		c.put("k")
		require.Equal(t, before, c.tenures())
	})
}

func TestAnElectionEndsEvenOnSlowDisks(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		first, second := c.followers(leader)
		first.syncDelay.Store(int64(400 * time.Millisecond))
		second.syncDelay.Store(int64(1200 * time.Millisecond))
		leader.kill()
		c.put("second")
		require.Len(t, c.converge(first.id, second.id), 2)
	})
}

func TestALeaderWhoseDiskHangsGivesWay(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		leader.syncing.shut()
		_, err := leader.group(vnode).Propose(t.Context(), []byte("held"))
		require.ErrorIs(t, err, rafthost.ErrInDoubt)
		require.NotSame(t, leader, c.leading(vnode))
		require.NotNil(t, c.leading(vnode))
		require.ErrorContains(t, leader.host.Ready(), "disk")
		c.put("second")

		leader.syncing.open()
		require.Len(t, c.converge("a", "b", "c"), 3)
		require.NoError(t, leader.host.Ready())
	})
}

func TestAFollowerWhoseDiskHangsUnderLoadCatchesUpAfterwards(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		hung, _ := c.followers(leader)
		tenures := c.tenures()
		hung.syncing.shut()
		c.put("k")
		_, err := hung.steward().FormVnode(t.Context(), founding("a", "b", "c"))
		requireCode(t, connect.CodeUnavailable, err)
		for range 200 {
			c.put("k")
		}
		hung.syncing.open()
		require.Equal(t, 201, c.converge("a", "b", "c")["k"])
		require.Equal(t, tenures, c.tenures())
	})
}

func TestIdleGroupsSendAndSyncNothingOfTheirOwn(t *testing.T) {
	run(t, "a b c", func(t *testing.T, c *cluster) {
		c.formMany()
		sent := func() int64 { return c.total(func(n *node) *atomic.Int64 { return &n.sent }) }
		syncs := func() int64 { return c.total(func(n *node) *atomic.Int64 { return &n.syncs }) }
		sentBefore, syncsBefore, tenures := sent(), syncs(), c.tenures()
		time.Sleep(10 * time.Second)
		// Twice a second each node audits one group, in at most five messages.
		require.LessOrEqual(t, sent()-sentBefore, int64(21*3*5))
		require.Equal(t, syncsBefore, syncs())
		require.Equal(t, tenures, c.tenures())
	})
}

func TestHandOverLeavesNoGroupLeaderlessAndNoProposalInDoubt(t *testing.T) {
	run(t, "a b c", func(t *testing.T, c *cluster) {
		c.formMany()
		leaving := c.leader(vnode)
		for _, n := range c.nodes {
			n.syncDelay.Store(int64(time.Millisecond))
		}
		var stored atomic.Int64
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				for {
					if _, err := leaving.group(vnode).Propose(t.Context(), []byte("k")); err != nil {
						assert.True(t, errors.Is(err, rafthost.ErrNotLeader), "%v", err)
						return
					}
					stored.Add(1)
				}
			})
		}
		time.Sleep(10 * time.Millisecond)
		require.NoError(t, leaving.host.HandOver(t.Context()))
		require.True(t, c.allLed(leaving))
		wg.Wait()
		require.EqualValues(t, stored.Load(), c.converge("a", "b", "c")["k"])

		c.leader(vnode).kill()
		c.eventually("leaders", func() bool { return c.allLed(leaving) })
	})
}

func TestHandOverReturnsWhenNobodyCanTakeOver(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, _ *node) {
		c.form(2, "a")
		var wg sync.WaitGroup
		for _, n := range c.nodes {
			wg.Go(func() { assert.NoError(t, n.host.HandOver(t.Context())) })
		}
		wg.Wait()
	})
}

func TestATransferThatNeverEndsHoldsProposalsOnlyBriefly(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		target, _ := c.followers(leader)
		target.syncing.shut()
		c.put("second")
		var wg sync.WaitGroup
		wg.Go(func() {
			_, err := leader.steward().TransferLeadership(t.Context(),
				&replicationv1.TransferLeadershipRequest{Vnode: vnode, Epoch: epoch, Node: target.id})
			assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
		})
		time.Sleep(100 * time.Millisecond)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := leader.group(vnode).Propose(ctx, []byte("held"))
		require.NoError(t, err)
		wg.Wait()
	})
}
