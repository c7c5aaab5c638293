package sim_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/etcd/etcdtest"
	"github.com/braid/braid/internal/node"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/test/sim"
	"github.com/braid/braid/test/workload"
)

// withControlNodes runs a test on the storage nodes n1 to n3, and on n4 and n5, which host only
// topology and rebalancer. Nodes that join later store data.
func withControlNodes(t *testing.T, vnodes int, test func(*testing.T, *sim.Cluster)) {
	t.Helper()
	sim.Run(t, sim.Config{Vnodes: vnodes, Unformed: true, Tune: controlOnTwo}, func(t *testing.T, c *sim.Cluster) {
		formWithControlNodes(t, c)
		test(t, c)
	})
}

func controlOnTwo(cfg *node.Config) {
	if cfg.Name == "n4" || cfg.Name == "n5" {
		cfg.Services = []membershipv1.Service{node.Topology, node.Rebalancer}
	} else {
		cfg.Etcd = nil
	}
}

func formWithControlNodes(t *testing.T, c *sim.Cluster) {
	t.Helper()
	require.NoError(t, c.AddNode().Start())
	require.NoError(t, c.AddNode().Start())
	c.Eventually("a rebalancer is known", func(context.Context) error {
		return expect(len(c.Node("n1").Process().Directory().Hosting(node.Rebalancer)) == 2, "not both")
	})
	c.Form()
}

func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// busy creates topics, and keeps clients at work on them and on the topic API.
func busy(c *sim.Cluster, topics int) (names []string) {
	for i := range topics {
		name := fmt.Sprint("busy-", i)
		c.CreateTopic(name, 1)
		c.Produce(name, 20)
		c.Load.Start(workload.Mix{Topic: name, Producers: 1, PlainProducers: i % 2, Tailers: 1, Pause: 300 * time.Millisecond})
		names = append(names, name)
	}
	c.Load.StartAdmins(2, 300*time.Millisecond)
	return names
}

// awaitWriter waits until etcd holds the newest ring, under an epoch above the given one that every
// vnode has too, and returns the node that wrote it.
func awaitWriter(c *sim.Cluster, store *etcdtest.Fake, above ring.Epoch) *sim.Node {
	c.Eventually("a new holder has taken over", func(ctx context.Context) error {
		current := c.Ring()
		if current.Epoch().Compare(above) <= 0 || store.Backup().Compare(current) != 0 {
			return fmt.Errorf("the ring is at version %d under %v", current.Version(), current.Epoch())
		}
		for _, v := range current.Vnodes() {
			res, err := replicationv1connect.NewVnodeServiceClient(c.Conn()).DescribeVnode(ctx, &replicationv1.DescribeVnodeRequest{Vnode: v.ID})
			if ring.EpochFromProto(res.GetStatus().GetEpoch()) != current.Epoch() {
				return fmt.Errorf("vnode %d is %v (%w)", v.ID, res, err)
			}
		}
		return nil
	})
	return c.Node(c.Ring().Epoch().Holder)
}

func reshard(c *sim.Cluster, vnodes uint32) {
	c.Eventually("the reshard has begun", func(ctx context.Context) error {
		_, err := c.Rebalancer().Reshard(ctx, &rebalancerv1.ReshardRequest{Vnodes: vnodes})
		return err
	})
}

func TestAHolderPausedPastItsLeaseIsRefusedEverything(t *testing.T) {
	withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
		busy(c, 1)
		old := c.Node(c.Etcd.Holder())
		var sent atomic.Pointer[topologyv1.PublishRequest]
		paused := c.Once(sim.Requests(topologyv1connect.PeerTopologyServicePublishProcedure), func(m sim.Message) {
			sent.Store(proto.CloneOf(m.Body.(*topologyv1.PublishRequest)))
			old.Pause()
		})
		stale := c.Ring().Epoch()
		spare := c.Join() // which the holder wants to put in the ring
		<-paused.Hit()
		successor := awaitWriter(c, c.Etcd, stale)
		c.Settle()
		old.Resume()

		// Its commands, as if they had been held up until now and it had guessed the version.
		before, ctx, epoch := c.Ring(), t.Context(), stale.Proto()
		late := sent.Load()
		late.PreviousVersion, late.Topology.Version = new(before.Version()), before.Version()+1
		leader := c.Leader(1)
		follower := c.Others(leader)[0].ID()
		vnodes, coordinator := replicationv1connect.NewPeerVnodeServiceClient(leader.Conn()), replicationv1connect.NewPeerCoordinatorServiceClient(leader.Conn())
		refused := func(_ any, err error) {
			t.Helper()
			require.Equal(t, connect.CodeAborted, connect.CodeOf(err), "%v", err)
		}
		refused(topologyv1connect.NewPeerTopologyServiceClient(successor.Conn()).Publish(ctx, late))
		refused(vnodes.RaiseEpoch(ctx, &replicationv1.RaiseEpochRequest{Vnode: 1, Epoch: epoch}))
		refused(vnodes.AddReplica(ctx, &replicationv1.AddReplicaRequest{Vnode: 1, Epoch: epoch, Node: spare.ID(), Promote: true}))
		refused(vnodes.RemoveReplica(ctx, &replicationv1.RemoveReplicaRequest{Vnode: 1, Epoch: epoch, Node: follower}))
		refused(vnodes.TransferLeadership(ctx, &replicationv1.TransferLeadershipRequest{Vnode: 1, Epoch: epoch, Node: follower}))
		refused(coordinator.SplitVnode(ctx, &replicationv1.SplitVnodeRequest{Vnode: 1, Epoch: epoch, Target: 2, Token: 1 << 63, Nodes: []string{follower}}))
		refused(coordinator.AbortSplit(ctx, &replicationv1.AbortSplitRequest{Vnode: 1, Epoch: epoch, Target: 2}))

		time.Sleep(longEnough)
		require.Equal(t, before, c.Ring())
		c.Verify()
	})
}

func TestTheRingComesBackFromTheNodesWhenEtcdForgetsIt(t *testing.T) {
	for _, fault := range []string{"wiped", "restored", "wiped while the rebalancers are behind"} {
		t.Run(fault, func(t *testing.T) {
			withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
				busy(c, 2)
				var backup ring.Topology
				if fault == "restored" {
					backup = c.Etcd.Backup()
				}
				holder := c.Node(c.Etcd.Holder())
				standby := slices.DeleteFunc(c.Nodes()[3:], func(n *sim.Node) bool { return n == holder })[0]
				if fault == "wiped while the rebalancers are behind" {
					standby.Kill()
				}
				reshard(c, 3)
				c.Settle()
				before := c.Ring()
				if standby.Process() == nil {
					holder.Kill()
				}

				var lowest atomic.Uint64
				c.Intercept(sim.Requests(topologyv1connect.PeerTopologyServicePublishProcedure), func(_ context.Context, m sim.Message) error {
					lowest.CompareAndSwap(0, m.Body.(*topologyv1.PublishRequest).GetTopology().GetVersion())
					return nil
				})
				c.Etcd.Restore(backup)
				require.NoError(t, standby.Start())
				awaitWriter(c, c.Etcd, before.Epoch())
				require.Greater(t, lowest.Load(), before.Version())
				require.Equal(t, before.Vnodes(), c.Etcd.Backup().Vnodes())

				reshard(c, 4)
				c.Settle()
				c.Verify()
			})
		})
	}
}

func TestAFormerEtcdThatReturnsAfterAnAdoptionStartsNoDuel(t *testing.T) {
	var second *etcdtest.Fake
	sim.Run(t, sim.Config{Vnodes: 2, Tune: func(cfg *node.Config) {
		if cfg.Name == "n4" {
			cfg.Etcd = second
		} else if cfg.Name != "n1" {
			cfg.Etcd = nil
		}
	}}, func(t *testing.T, c *sim.Cluster) {
		busy(c, 2)
		host, before := c.Node("n1"), c.Ring()
		host.Kill()
		second = etcdtest.New("second")
		adopter := c.Join()
		c.Eventually("the ring is adopted", func(ctx context.Context) error {
			_, err := c.Rebalancer().Adopt(ctx, &rebalancerv1.AdoptRequest{})
			return err
		})
		reshard(c, 3)
		c.Eventually("the split is done", func(context.Context) error { return expect(len(c.Ring().Vnodes()) == 3, "not yet") })

		// Cut off, the first host takes its own etcd's lease again and again, and publishes there.
		mend := c.Partition([]*sim.Node{host}, c.Others(host))
		for range 3 {
			written := c.Etcd.Backup().Version()
			host.Kill()
			require.NoError(t, host.Start())
			c.Eventually("the former etcd is written", func(context.Context) error { return expect(c.Etcd.Backup().Version() > written, "not yet") })
		}
		mend()
		c.Converge()
		c.Settle()
		require.Equal(t, adopter, awaitWriter(c, second, before.Epoch()))

		settled, former := c.Ring(), c.Etcd.Backup()
		time.Sleep(longEnough)
		own, _ := host.Process().Directory().Ring()
		require.Equal(t, settled, own)
		require.Equal(t, former, c.Etcd.Backup())
		require.Len(t, own.Vnodes(), 3)
		c.Verify()
	})
}

func TestAHolderThatIsCutOffFromEveryNodeYieldsTheLease(t *testing.T) {
	sim.Run(t, sim.Config{}, func(t *testing.T, c *sim.Cluster) {
		old, epoch := c.Node(c.Etcd.Holder()), c.Ring().Epoch()
		old.Isolate()
		require.NotEqual(t, old, awaitWriter(c, c.Etcd, epoch))
	})
}

func TestTheLogGoesOnWithNoControlPlane(t *testing.T) {
	withControlNodes(t, 2, func(t *testing.T, c *sim.Cluster) {
		topics := busy(c, 2)
		c.Etcd.SetDown(true)
		c.Node("n4").Crash()
		c.Node("n5").Crash()
		for i, n := range c.Nodes()[:3] {
			n.Crash()
			topic := fmt.Sprint("while-down-", i)
			c.Eventually("a topic is created", func(ctx context.Context) error {
				_, err := c.Load.Client.CreateTopic(ctx, topic, nil)
				return err
			})
			c.Produce(topic, 100)
			c.Produce(topics[0], 100)
			require.NoError(t, n.Start())
			c.Eventually("its copies are healed", func(ctx context.Context) error { return workload.Healthy(ctx, c.Conn()) })
			require.Len(t, c.ReadAll(topic), 100)
		}
		c.Verify()
	})
}
