package rafthost_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
)

func (c *cluster) add(node string, promote bool) error {
	_, err := c.leader(vnode).steward().AddReplica(c.t.Context(),
		&replicationv1.AddReplicaRequest{Vnode: vnode, Epoch: epoch, Node: node, Promote: promote})
	return err
}

func (c *cluster) remove(node, successor string) error {
	_, err := c.leader(vnode).steward().RemoveReplica(c.t.Context(),
		&replicationv1.RemoveReplicaRequest{Vnode: vnode, Epoch: epoch, Node: node, Successor: successor})
	return err
}

func (c *cluster) move(from, to string) {
	c.t.Helper()
	require.NoError(c.t, c.add(to, false))
	require.NoError(c.t, c.remove(from, to))
}

func (c *cluster) awaitCollection(n *node) {
	c.t.Helper()
	c.eventually("the leaver's deletion", func() bool { return n.group(vnode) == nil })
}

func TestAMoveTakesTheLeadOffTheLeaverAndCanBeRepeated(t *testing.T) {
	runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
		first, second := c.followers(leader)
		require.NoError(t, c.add("d", false))
		require.Equal(t, replicationv1.VnodeRole_VNODE_ROLE_LEARNER, c.roles()["d"])
		for range 2 {
			c.move(leader.id, "d")
			c.requireVoters(first.id, second.id, "d")
		}
		c.awaitCollection(leader)
		require.False(t, leader.form(founding("a", "b", "c")), "the tombstone bars a late founding")
		leader.kill()
		leader.start()
		require.Empty(t, leader.host.Groups())

		first.kill()
		c.put("second")
		require.Len(t, c.converge(second.id, "d"), 2)
	})
}

func TestAGroupOfOneMovesGrowsAndShrinks(t *testing.T) {
	run(t, "a b c", func(t *testing.T, c *cluster) {
		c.form(vnode, "a")
		c.put("first")
		requireCode(t, connect.CodeFailedPrecondition, c.remove("a", ""))
		c.move("a", "b")
		c.requireVoters("b")

		require.NoError(t, c.add("a", true))
		require.NoError(t, c.add("c", true))
		c.requireVoters("a", "b", "c")
		var ids []uint64
		for _, m := range c.nodes["a"].describe().Members {
			ids = append(ids, m.Replica)
		}
		require.Equal(t, []uint64{2, 3, 4}, ids, "a's first id is not used again")

		require.NoError(t, c.remove("b", ""))
		require.NoError(t, c.remove("c", ""))
		c.awaitCollection(c.nodes["c"])
		// The last voter must know from its own disk that it needs nobody.
		c.nodes["a"].kill()
		c.nodes["a"].start()
		c.requireVoters("a")
		require.Len(t, c.converge("a"), 1)
	})
}

func TestAChangeThatRaftDropsIsRepeated(t *testing.T) {
	runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
		leaver, stayer := c.followers(leader)
		for _, n := range c.nodes {
			n.syncDelay.Store(int64(20 * time.Millisecond))
		}
		var wg sync.WaitGroup
		wg.Go(func() { assert.NoError(t, c.add("d", true)) })
		wg.Go(func() { assert.NoError(t, c.remove(leaver.id, "")) })
		wg.Wait()
		c.requireVoters(leader.id, stayer.id, "d")
	})
}

func TestAReplicaThatMissedItsRemovalIsCollectedQuietly(t *testing.T) {
	for _, role := range []string{"voter", "learner"} {
		t.Run(role, func(t *testing.T) {
			runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
				require.NoError(t, c.add("d", false))
				leaver, successor := c.nodes["d"], ""
				if role == "voter" {
					leaver, _ = c.followers(leader)
					successor = "d"
				}
				leaver.kill()
				require.NoError(t, c.remove(leaver.id, successor))
				time.Sleep(time.Second)
				term := leader.describe().Term
				leaver.start()
				require.NotNil(t, leaver.group(vnode))
				c.awaitCollection(leaver)
				require.Equal(t, term, leader.describe().Term)
			})
		})
	}
}

func TestANodeThatMissedItsRemovalCanBeAddedAgain(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		n, _ := c.followers(leader)
		n.kill()
		require.NoError(t, c.remove(n.id, ""))
		requireCode(t, connect.CodeUnavailable, c.add(n.id, true))
		c.put("second")
		n.start()
		require.NoError(t, c.add(n.id, true))
		c.requireVoters("a", "b", "c")
		require.Len(t, c.converge("a", "b", "c"), 2)
	})
}

func TestAMoveNeverGivesUpTheQuorum(t *testing.T) {
	runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
		down, up := c.followers(leader)
		down.kill()
		synctest.Wait() // for the leader to see the connection close
		requireCode(t, connect.CodeUnavailable, c.remove(up.id, ""))
		requireCode(t, connect.CodeFailedPrecondition, c.remove(up.id, "d"))
		requireCode(t, connect.CodeInvalidArgument, c.remove(up.id, up.id))
		requireCode(t, connect.CodeInvalidArgument, c.add("", true))
		c.requireVoters("a", "b", "c")
	})
}

func TestTheGroupOutlivesItsLeaderAtAnyPointOfAMove(t *testing.T) {
	for delay, finished := time.Duration(0), false; !finished; delay += time.Millisecond {
		runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
			leaver, stayer := c.followers(leader)
			require.NoError(t, c.add("d", false))
			for from := range c.nodes {
				c.nodes[from].syncDelay.Store(int64(time.Millisecond))
				for to := range c.nodes {
					c.net.Delay(from, to, 400*time.Microsecond)
				}
			}
			steward, result := leader.steward(), make(chan error)
			go func() {
				_, err := steward.RemoveReplica(t.Context(),
					&replicationv1.RemoveReplicaRequest{Vnode: vnode, Epoch: epoch, Node: leaver.id, Successor: "d"})
				result <- err
			}()
			time.Sleep(delay)
			leader.kill()
			finished = <-result == nil
			// The others forget whatever they knew only in memory.
			for _, n := range []*node{leaver, stayer, c.nodes["d"]} {
				n.kill()
				n.start()
			}
			c.net.Heal()
			c.eventually("the move", func() bool { return c.remove(leaver.id, "d") == nil })
			c.requireVoters(leader.id, stayer.id, "d")
			c.awaitCollection(leaver)
		})
	}
}

func TestAnyReplicaPassesACallToTheLeader(t *testing.T) {
	runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
		first, second := c.followers(leader)
		req := &replicationv1.TransferLeadershipRequest{Vnode: vnode, Epoch: epoch, Node: second.id}
		_, err := first.steward().TransferLeadership(t.Context(), req)
		require.NoError(t, err)
		require.Same(t, second, c.leading(vnode))

		_, err = c.nodes["d"].steward().TransferLeadership(t.Context(), req)
		requireCode(t, connect.CodeNotFound, err)
		req.Node = "d"
		_, err = first.steward().TransferLeadership(t.Context(), req)
		requireCode(t, connect.CodeFailedPrecondition, err)
	})
}

func TestAFormerLeaseHolderIsRefusedEverything(t *testing.T) {
	runGroup(t, "a b c d", func(t *testing.T, c *cluster, leader *node) {
		follower, _ := c.followers(leader)
		steward, newer := follower.steward(), ring.Epoch{Counter: epoch.Counter + 1, Holder: "a"}
		res, err := steward.RaiseEpoch(t.Context(), &replicationv1.RaiseEpochRequest{Vnode: vnode, Epoch: newer.Proto()})
		require.NoError(t, err)
		require.Equal(t, newer, ring.EpochFromProto(res.Status.Epoch))
		synctest.Wait()

		requireCode(t, connect.CodeAborted, c.add("d", true))
		requireCode(t, connect.CodeAborted, c.remove(follower.id, ""))
		_, err = steward.RaiseEpoch(t.Context(), &replicationv1.RaiseEpochRequest{Vnode: vnode, Epoch: epoch})
		requireCode(t, connect.CodeAborted, err)
		_, err = steward.TransferLeadership(t.Context(), &replicationv1.TransferLeadershipRequest{Vnode: vnode, Epoch: epoch, Node: follower.id})
		requireCode(t, connect.CodeAborted, err)
		_, err = steward.ForceRecover(t.Context(), &replicationv1.ForceRecoverRequest{Vnode: vnode, Epoch: epoch})
		requireCode(t, connect.CodeAborted, err)
		c.requireVoters("a", "b", "c")
	})
}
