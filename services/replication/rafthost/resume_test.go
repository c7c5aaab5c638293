package rafthost_test

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost"
)

func founding(founders ...string) *replicationv1.FormVnodeRequest {
	return &replicationv1.FormVnodeRequest{Vnode: vnode, Founders: founders}
}

func TestPowerLossEverywhereKeepsWhatWasAcknowledged(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		c.compact()
		c.put("last")
		want := leader.state()
		for _, n := range c.nodes {
			n.kill()
		}
		first, second := c.followers(leader)
		for _, n := range []*node{first, second} {
			n.start()
			require.False(t, n.form(founding("a", "b", "c")), "a replica that ran here is not formed again")
		}
		require.Equal(t, want, c.converge(first.id, second.id))
	})
}

func TestAMissingStoreIsRefusedAndNotRecreated(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, _ *cluster, n *node) {
		n.kill()
		require.NoError(t, n.disk.RemoveAll(n.dir))
		for range 2 {
			err := n.tryStart()
			require.ErrorIs(t, err, rafthost.ErrLost)
			require.ErrorContains(t, err, "is missing")
			require.ErrorContains(t, err, "empty data directory")
		}
	})
}

func TestADiskThatWentBackInTimeStopsItsNodeForGood(t *testing.T) {
	for name, meanwhile := range map[string]func(c *cluster, rewound *node){
		"under the same leader": func(*cluster, *node) {},
		"after its peers restarted": func(c *cluster, rewound *node) {
			c.put("stores what they have seen")
			for _, n := range c.nodes {
				if n != rewound {
					n.kill()
					n.start()
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
				n, other := c.followers(leader)
				backup := n.synced()
				c.put("second")
				time.Sleep(time.Second)
				n.kill()
				meanwhile(c, n)

				n.disk = backup
				n.start()
				err := n.failure()
				require.ErrorIs(t, err, rafthost.ErrLost)
				require.ErrorContains(t, err, "back in time")
				require.ErrorIs(t, n.tryStart(), rafthost.ErrLost)
				require.Contains(t, c.converge(leader.id, other.id), "second")
			})
		})
	}
}

func TestAFailedWriteStopsOnlyItsNodeWhichResumesOnceRepaired(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		leader.onWrite.Store(new(func(errorfs.Op) error { return syscall.EIO }))
		_, _ = leader.group(vnode).Propose(t.Context(), []byte("doubtful"))
		err := leader.failure()
		require.ErrorIs(t, err, syscall.EIO)
		require.NotErrorIs(t, err, rafthost.ErrLost)
		c.put("second")
		require.ErrorIs(t, leader.tryStart(), syscall.EIO)

		leader.onWrite.Store(nil)
		leader.start()
		require.Contains(t, c.converge("a", "b", "c"), "second")
	})
}

func TestAFullDiskStallsItsNodeUntilThereIsRoom(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		leader.onWrite.Store(new(func(errorfs.Op) error { return syscall.ENOSPC }))
		_, err := leader.group(vnode).Propose(t.Context(), []byte("doubtful"))
		require.ErrorIs(t, err, rafthost.ErrInDoubt)
		require.ErrorContains(t, leader.host.Ready(), "full")
		c.put("second")

		leader.onWrite.Store(nil)
		require.Contains(t, c.converge("a", "b", "c"), "second")
		require.NoError(t, leader.host.Ready())
	})
}

func TestACrashAtAnyStepOfInstallingASnapshotHeals(t *testing.T) {
	for step, crashed := int64(1), true; crashed; step++ {
		runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
			n, _ := c.followers(leader)
			n.kill()
			c.compact()
			c.net.Isolate(n.id)
			n.start()
			synctest.Wait()
			var writes atomic.Int64
			n.onWrite.Store(new(func(errorfs.Op) error {
				if writes.Add(1) >= step {
					return syscall.EIO
				}
				return nil
			}))
			c.net.Heal()
			time.Sleep(time.Second)
			crashed = n.host.Ready() != nil
			n.kill()
			n.onWrite.Store(nil)
			n.start()
			require.Len(t, c.converge("a", "b", "c"), 5)
			require.Zero(t, n.snapshotBytes.Load(), "it got a snapshot, not a log to take its own of")
		})
	}
}

func TestAFounderThatWasDownJoinsLate(t *testing.T) {
	for name, formLate := range map[string]func(*node){
		"by itself":              func(*node) {},
		"when formed":            func(n *node) { n.form(founding("c", "b", "a")) },
		"when formed mistakenly": func(n *node) { n.form(founding("c", "x", "y")) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, "a b c", func(t *testing.T, c *cluster) {
				late := c.nodes["c"]
				late.kill()
				c.form(vnode, "a", "b", "c")
				c.put("first")
				c.net.Isolate("c")
				late.start()
				formLate(late)
				c.net.Heal()
				c.converge("a", "b", "c")
				c.nodes["a"].kill()
				c.put("second")
				require.Len(t, c.converge("b", "c"), 2)
			})
		})
	}
}

func TestFormVnodeRefusesBadFounders(t *testing.T) {
	run(t, "a", func(t *testing.T, c *cluster) {
		for _, founders := range [][]string{nil, {"b"}, {"a", "a"}, {"a", ""}} {
			_, err := c.nodes["a"].steward().FormVnode(t.Context(), founding(founders...))
			requireCode(t, connect.CodeInvalidArgument, err)
		}
		require.Empty(t, c.nodes["a"].host.Groups())
	})
}

func TestADeletedDormantGroupNeverComesBack(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, _ *node) {
		const target = 2
		a, down := c.nodes["a"], c.nodes["c"]
		req := &replicationv1.FormVnodeRequest{Vnode: target, Founders: []string{"a", "b", "c"}, Dormant: true}
		for _, n := range c.nodes {
			n.form(req)
		}
		_, err := c.leader(target).steward().RaiseEpoch(t.Context(), &replicationv1.RaiseEpochRequest{Vnode: target, Epoch: epoch})
		require.NoError(t, err)
		synctest.Wait()
		down.kill()

		_, err = a.steward().DeleteVnode(t.Context(), &replicationv1.DeleteVnodeRequest{Vnode: vnode, Epoch: epoch})
		requireCode(t, connect.CodeFailedPrecondition, err)
		_, err = a.steward().DeleteVnode(t.Context(), &replicationv1.DeleteVnodeRequest{Vnode: target})
		requireCode(t, connect.CodeAborted, err)
		for range 2 {
			_, err = a.steward().DeleteVnode(t.Context(), &replicationv1.DeleteVnodeRequest{Vnode: target, Epoch: epoch})
			require.NoError(t, err)
		}
		down.start()
		for _, n := range c.nodes {
			c.eventually("deletion", func() bool { return n.group(target) == nil })
		}
		for _, n := range c.nodes {
			require.False(t, n.form(req))
			n.kill()
			n.start()
			require.False(t, n.form(req))
			require.Len(t, n.host.Groups(), 1)
		}
	})
}

func TestForceRecoverCarriesOnFromOneSurvivor(t *testing.T) {
	runGroup(t, "a b c", func(t *testing.T, c *cluster, leader *node) {
		survivor, lost := c.followers(leader)
		req := &replicationv1.ForceRecoverRequest{Vnode: vnode, Epoch: epoch}
		_, err := survivor.steward().ForceRecover(t.Context(), req)
		requireCode(t, connect.CodeFailedPrecondition, err)

		// The survivor holds this entry, and forgets in the power cut that it had committed.
		c.put("acknowledged")
		c.converge("a", "b", "c")
		survivor.kill()
		c.put("lost")
		leader.kill()
		lost.kill()
		survivor.start()
		for range 2 {
			res, err := survivor.steward().ForceRecover(t.Context(), req)
			require.NoError(t, err)
			require.Equal(t, survivor.id, res.Status.Leader)
			require.Len(t, res.Status.Members, 1)
		}
		survivor.kill()
		survivor.start()
		c.put("after")

		// The two come back as a majority of the old group, and elect one of their own.
		c.net.Isolate(survivor.id)
		leader.start()
		lost.start()
		c.eventually("an old leader", func() bool { return lost.group(vnode).Leader() != "" })
		tenures := survivor.tenures.Load()
		c.net.Heal()
		c.eventually("collection", func() bool { return leader.group(vnode) == nil && lost.group(vnode) == nil })
		require.NoError(t, c.add(lost.id, true))
		require.Equal(t, map[string]int{"first": 1, "acknowledged": 1, "after": 1}, c.converge(survivor.id, lost.id))
		require.Equal(t, tenures, survivor.tenures.Load())
	})
}
