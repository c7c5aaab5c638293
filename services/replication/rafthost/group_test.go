package rafthost_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost"
)

// compact commits enough for every replica to drop the log that it had before.
func (c *cluster) compact() {
	for i := range 4 {
		c.put(fmt.Sprint("filler", i, " ", strings.Repeat("x", 130<<10)))
	}
	time.Sleep(time.Second) // until what was queued for nodes that are down has been dropped
}

func TestOnlyTheLeaderProposesAndReads(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		result, err := leader.group(vnode).Propose(t.Context(), []byte("second"))
		require.NoError(t, err)
		require.Equal(t, 2, result)

		follower, _ := c.followers(leader)
		require.Equal(t, leader.id, follower.group(vnode).Leader())
		_, err = follower.group(vnode).Propose(t.Context(), []byte("refused"))
		require.ErrorIs(t, err, rafthost.ErrNotLeader)
		require.ErrorIs(t, follower.group(vnode).Barrier(t.Context()), rafthost.ErrNotLeader)
		_, err = leader.group(vnode).Propose(t.Context(), make([]byte, rafthost.MaxCommandBytes+1))
		require.ErrorIs(t, err, rafthost.ErrTooLarge)
		require.Equal(t, map[string]int{"first": 1, "second": 1}, c.converge("a", "b", "c"))
	})
}

func TestConcurrentProposalsOfAllGroupsShareSyncs(t *testing.T) {
	const groups, callers, each = 8, 64, 10
	run(t, "a", func(t *testing.T, c *cluster) {
		n := c.nodes["a"]
		for id := range uint32(groups) {
			c.form(id, "a")
			c.leader(id)
		}
		n.syncDelay.Store(int64(time.Millisecond))
		before := n.syncs.Load()
		var wg sync.WaitGroup
		for caller := range uint32(callers) {
			wg.Go(func() {
				for range each {
					_, err := n.group(caller%groups).Propose(t.Context(), []byte("k"))
					assert.NoError(t, err)
				}
			})
		}
		wg.Wait()
		require.Equal(t, callers*each/groups, n.state()["k"])
		require.LessOrEqual(t, n.syncs.Load()-before, int64(3*each))
	})
}

func TestConcurrentBarriersShareMessagesAndSyncNothing(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		first, second := c.followers(leader)
		c.net.Delay(leader.id, first.id, time.Millisecond)
		c.net.Delay(leader.id, second.id, time.Millisecond)
		sent, syncs := leader.sent.Load(), leader.syncs.Load()
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() { assert.NoError(t, leader.group(vnode).Barrier(t.Context())) })
		}
		wg.Wait()
		require.LessOrEqual(t, leader.sent.Load()-sent, int64(6))
		require.Equal(t, syncs, leader.syncs.Load())
	})
}

func TestADeposedLeaderNeitherReadsNorCommits(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		c.net.Isolate(leader.id)
		var wg sync.WaitGroup
		wg.Go(func() { assert.ErrorIs(t, leader.group(vnode).Barrier(t.Context()), rafthost.ErrNotLeader) })
		wg.Go(func() {
			_, err := leader.group(vnode).Propose(t.Context(), []byte("doubtful"))
			assert.ErrorIs(t, err, rafthost.ErrInDoubt)
		})
		wg.Wait()
		c.put("second")
		c.net.Heal()
		want := map[string]int{"first": 1, "second": 1}
		require.Equal(t, want, c.converge("a", "b", "c"))

		leader.kill()
		leader.start()
		require.Equal(t, want, c.converge("a", "b", "c"), "the overwritten entry stays gone")
	})
}

func TestARestartedSoleVoterReadsItsLastWrite(t *testing.T) {
	run(t, "a", func(t *testing.T, c *cluster) {
		n := c.nodes["a"]
		c.form(vnode, "a")
		c.put("last")
		n.kill()
		n.syncDelay.Store(int64(10 * time.Millisecond))
		n.start()
		c.eventually("a read", func() bool { return n.group(vnode).Barrier(t.Context()) == nil })
		require.Equal(t, map[string]int{"last": 1}, n.state())
	})
}

func TestNothingCommitsBeforeAMajorityHasSyncedIt(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		first, second := c.followers(leader)
		first.syncing.shut()
		second.syncing.shut()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := leader.group(vnode).Propose(ctx, []byte("slow"))
		require.ErrorIs(t, err, rafthost.ErrInDoubt)
		require.NotContains(t, leader.state(), "slow")
		first.syncing.open()
		c.eventually("the commit", func() bool { return leader.state()["slow"] == 1 })
	})
}

func TestALowerEpochIsRefusedWhenApplied(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		g, older, newer := leader.group(vnode), ring.Epoch{Counter: 7, Holder: "a"}, ring.Epoch{Counter: 7, Holder: "b"}
		// Both are in the log before either is applied.
		leader.syncing.shut()
		var wg sync.WaitGroup
		wg.Go(func() {
			_, err := g.ProposeAs(t.Context(), newer, []byte("newer"))
			assert.NoError(t, err)
		})
		synctest.Wait()
		wg.Go(func() {
			_, err := g.ProposeAs(t.Context(), older, []byte("older"))
			assert.ErrorIs(t, err, rafthost.ErrStaleEpoch)
		})
		synctest.Wait()
		leader.syncing.open()
		wg.Wait()

		c.compact()
		for _, n := range c.nodes {
			n.kill()
			n.start()
		}
		_, err := c.leader(vnode).group(vnode).ProposeAs(t.Context(), older, []byte("older"))
		require.ErrorIs(t, err, rafthost.ErrStaleEpoch)
		state := c.converge("a", "b", "c")
		require.Contains(t, state, "newer")
		require.NotContains(t, state, "older")
	})
}

func TestAFollowerBehindTheLogGetsASnapshotLargerThanAMessage(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		behind, _ := c.followers(leader)
		behind.kill()
		c.compact()
		// Grown behind raft's back, which is quick, and leaves a snapshot as the only way to get it.
		machine := leader.group(vnode).Machine().(*table)
		machine.Apply(bytes.Repeat([]byte("x"), rpc.MaxMessageBytes))
		behind.start()
		require.Len(t, c.converge(behind.id), 6)
	})
}

func TestSnapshotsCostAConstantPerEntry(t *testing.T) {
	run(t, "a", func(t *testing.T, c *cluster) {
		c.form(vnode, "a")
		const entries, entryBytes = 400, 8 << 10
		for i := range entries {
			c.put(fmt.Sprint(i, strings.Repeat("x", entryBytes)))
		}
		taken := c.nodes["a"].snapshotBytes.Load()
		require.Greater(t, taken, int64(entries*entryBytes/2))
		require.Less(t, taken, int64(entries*entryBytes*5/2))
	})
}

func TestAnyNodeDescribesAVnodeAsItsLeaderSeesIt(t *testing.T) {
	runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
		down, up := c.followers(leader)
		down.kill()
		c.put("second")
		synctest.Wait()
		for _, n := range []*node{leader, up, c.nodes["d"]} {
			status := n.describe()
			require.Equal(t, leader.id, status.Node)
			require.Equal(t, status.LastIndex, status.AppliedIndex)
			require.Len(t, status.Members, 3)
			for _, m := range status.Members {
				require.Equal(t, m.Node != down.id, m.CaughtUp)
				require.Equal(t, m.Node != down.id, m.MatchIndex == status.LastIndex)
			}
		}

		client := replicationv1connect.NewVnodeServiceClient(up.pool.Local())
		_, err := client.DescribeVnode(t.Context(), &replicationv1.DescribeVnodeRequest{Vnode: 99})
		requireCode(t, connect.CodeNotFound, err)
		c.form(0, up.id)
		list, err := client.ListVnodes(t.Context(), &replicationv1.ListVnodesRequest{})
		require.NoError(t, err)
		require.Len(t, list.Vnodes, 2)
		require.Equal(t, leader.id, list.Vnodes[vnode].Leader)
	})
}
