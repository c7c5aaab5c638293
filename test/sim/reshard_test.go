package sim_test

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/test/sim"
)

const upperHalf = 1 << 63

// installs matches the copy of an arc, or with activate the order to serve it.
func installs(activate bool) sim.Match {
	return func(m sim.Message) bool {
		req, ok := m.Body.(*replicationv1.InstallArcRequest)
		return ok && req.GetActivate() == activate
	}
}

// watchOwners asks vnodes 2 and 1 about the upper half of the ring, again and again until stop is
// called. Once the target has answered for it, the source must never do so.
func watchOwners(t *testing.T, c *sim.Cluster) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	owns := func(vnode uint32) bool {
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		_, err := replicationv1connect.NewPeerCoordinatorServiceClient(c.Conn()).
			ListVnodeTopics(ctx, &replicationv1.ListVnodeTopicsRequest{Vnode: vnode, Lo: upperHalf, Hi: math.MaxUint64, Limit: 1})
		return err == nil
	}
	require.True(t, owns(1))
	var watching sync.WaitGroup
	watching.Go(func() {
		for handedOver := false; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			if handedOver = handedOver || owns(2); handedOver && owns(1) {
				t.Error("two vnodes own one arc")
				return
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func TestTheNextHolderCompletesASplitFromAnyStep(t *testing.T) {
	const publish = topologyv1connect.PeerTopologyServicePublishProcedure
	var intended atomic.Bool
	for name, step := range map[string]sim.Match{
		"the intent is published": func(m sim.Message) bool {
			if req, ok := m.Body.(*topologyv1.PublishRequest); ok {
				intended.Store(req.GetTopology().GetPending() != nil)
			}
			return sim.Replies(publish)(m) && intended.Load()
		},
		"one replica of the target is formed": sim.Replies(replicationv1connect.PeerVnodeServiceFormVnodeProcedure),
		"the source is asked":                 sim.Requests(replicationv1connect.PeerCoordinatorServiceSplitVnodeProcedure),
		"the arc is frozen":                   installs(false),
		"the arc is released":                 installs(true),
		"the target serves":                   sim.Replies(replicationv1connect.PeerCoordinatorServiceSplitVnodeProcedure),
		"the ring is about to advance": func(m sim.Message) bool {
			req, ok := m.Body.(*topologyv1.PublishRequest)
			return ok && len(req.GetTopology().GetVnodes()) == 2
		},
	} {
		t.Run(name, func(t *testing.T) {
			withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
				busy(c, 3)
				for i := range 12 {
					c.CreateTopic(fmt.Sprint("idle-", i), 1)
				}
				defer watchOwners(t, c)()
				holder := c.Node(c.Etcd.Holder())
				killed := c.Once(step, func(sim.Message) { holder.Kill() })
				reshard(c, 2)
				<-killed.Hit()
				c.Eventually("the ring has advanced", func(context.Context) error { return expect(len(c.Ring().Vnodes()) == 2, "not yet") })
				c.Settle()
				require.NotEqual(t, holder.ID(), c.Ring().Epoch().Holder)
				require.EqualValues(t, 2, c.Ring().Owner(upperHalf).ID, "the split that was begun is the one completed")

				listed, err := c.Topics().ListTopics(t.Context(), &logv1.ListTopicsRequest{Prefix: "idle-"})
				require.NoError(t, err)
				require.Len(t, listed.GetTopics(), 12)
				for _, topic := range listed.GetTopics() {
					require.Equal(t, c.Ring().Route(topic.GetName()).ID, c.Describe(topic.GetName()).GetVnode())
				}
				c.Verify()
			})
		})
	}
}

func TestASplitNeverLeavesAVnodeThatOneLostDiskWouldStop(t *testing.T) {
	withControlNodes(t, 1, func(_ *testing.T, c *sim.Cluster) {
		busy(c, 3)
		absent := c.Node("n2")
		missed := c.Once(sim.Requests(replicationv1connect.PeerVnodeServiceFormVnodeProcedure, absent), func(sim.Message) { absent.Kill() })
		reshard(c, 2)
		<-missed.Hit()
		c.Eventually("the split is decided", func(context.Context) error {
			_, pending := c.Ring().Pending()
			return expect(!pending, "it is pending")
		})
		c.Node("n3").Wipe()
		c.Converge()
		c.Settle()
		c.Verify()
	})
}

func TestWithNoHolderLeftASplitStillEndsAndCallersOnlyWait(t *testing.T) {
	movedTopic := "moved"
	for keyspace.HashString(movedTopic) < upperHalf {
		movedTopic += "-"
	}
	for name, released := range map[string]bool{"frozen": false, "released": true} {
		t.Run(name, func(t *testing.T) {
			withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
				c.CreateTopic(movedTopic, 1)
				route, err := logv1connect.NewRouteServiceClient(c.Conn()).Route(t.Context(), &logv1.RouteRequest{Topic: movedTopic})
				require.NoError(t, err)
				primary := c.NodesOf(c.Describe(movedTopic).GetSegments()[0])[0]
				held := c.Hold(installs(released))
				reshard(c, 2)
				<-held.Hit()
				c.Node("n4").Kill()
				c.Node("n5").Kill()

				prompt, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				require.NoError(t, c.Load.AppendOnce(prompt, primary.Conn(), movedTopic, route), "an open segment does not wait for the split")
				held.Lift()
				_, err = c.Topics().SplitRange(t.Context(), &logv1.SplitRangeRequest{Topic: movedTopic})
				require.NoError(t, err)
				c.Produce(movedTopic, 100)

				c.Converge()
				c.Settle()
				require.Equal(t, released, c.Ring().Route(movedTopic).ID == 2, "an aborted split is made again under a new id")
				c.Eventually("no other group is left", func(ctx context.Context) error {
					res, _ := replicationv1connect.NewVnodeServiceClient(c.Conn()).ListVnodes(ctx, &replicationv1.ListVnodesRequest{})
					return expect(len(res.GetVnodes()) == 2, "the node has %v", res)
				})
				c.Verify()
			})
		})
	}
}
