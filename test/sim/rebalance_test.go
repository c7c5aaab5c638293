package sim_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/node"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/rebalancer/survey"
	"github.com/braid/braid/test/sim"
)

// groupsOn returns a node's own view of the vnodes that it has a replica of.
func groupsOn(ctx context.Context, n *sim.Node) ([]*replicationv1.VnodeStatus, error) {
	res, err := replicationv1connect.NewVnodeServiceClient(n.Conn()).ListVnodes(ctx, &replicationv1.ListVnodesRequest{})
	return res.GetVnodes(), err
}

// placedOn names the nodes that the ring places any vnode on.
func placedOn(c *sim.Cluster) []string {
	var names []string
	for _, v := range c.Ring().Vnodes() {
		for _, id := range v.Nodes {
			names = append(names, c.Node(id).Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func setAttributes(c *sim.Cluster, n *sim.Node, attributes map[string]string) {
	c.Eventually("the attributes are set", func(ctx context.Context) error {
		_, err := membershipv1connect.NewMembershipServiceClient(n.Conn()).SetAttributes(ctx, &membershipv1.SetAttributesRequest{Attributes: attributes})
		return err
	})
}

func TestGrowingToSixNodesAndBackLosesNothingDespiteElectionsMidMove(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 4}, func(t *testing.T, c *sim.Cluster) {
		busy(c, 3)
		// The rebalancer reads a group's members after every step.
		c.Intercept(sim.Replies(replicationv1connect.PeerVnodeServiceRaiseEpochProcedure), func(_ context.Context, m sim.Message) error {
			g := survey.GroupOf(m.Body.(*replicationv1.RaiseEpochResponse).GetStatus())
			assert.Len(t, g.Voters, 3, "vnode %d", g.Vnode)
			return nil
		})
		var (
			steps, elections atomic.Int64
			restarts         sync.WaitGroup
			oneAtATime       sync.Mutex
		)
		unrest := c.Intercept(func(m sim.Message) bool {
			return m.Procedure == replicationv1connect.PeerVnodeServiceAddReplicaProcedure ||
				m.Procedure == replicationv1connect.PeerVnodeServiceRemoveReplicaProcedure
		}, func(_ context.Context, m sim.Message) error {
			// Every seventh message falls on each step of a move in turn. Its server leads the vnode.
			if step := steps.Add(1); step%7 == 1 && oneAtATime.TryLock() {
				elections.Add(1)
				restarts.Go(func() {
					defer oneAtATime.Unlock()
					time.Sleep(time.Duration(step%5) * time.Millisecond)
					c.Node(m.Server).Kill()
					time.Sleep(200 * time.Millisecond)
					assert.NoError(t, c.Node(m.Server).Start())
				})
			}
			return nil
		})

		first := c.Nodes()
		for range 3 {
			require.NoError(t, c.AddNode().Start())
		}
		c.Eventually("the ring knows six nodes", func(context.Context) error { return expect(len(c.Ring().Nodes()) == 6, "not yet") })
		c.Settle()
		for _, n := range first {
			c.Retire(n)
		}
		unrest.Lift()
		restarts.Wait()
		c.Settle()
		require.Positive(t, elections.Load())
		require.Equal(t, []string{"n4", "n5", "n6"}, placedOn(c))
		for _, n := range first {
			c.Eventually(n.Name+" has no replica", func(ctx context.Context) error {
				groups, err := groupsOn(ctx, n)
				return expect(err == nil && len(groups) == 0, "it has %v (%v)", groups, err)
			})
		}
		c.Verify()
	})
}

func TestARemovalRightAfterAnAdditionTakesEffect(t *testing.T) {
	sim.Run(t, sim.Config{SyncLatency: 20 * time.Millisecond}, func(t *testing.T, c *sim.Cluster) {
		busy(c, 1)
		_, err := c.Rebalancer().SetPaused(t.Context(), &rebalancerv1.SetPausedRequest{Paused: true})
		require.NoError(t, err)
		joiner, leader := c.Join(), c.Leader(1)
		leaver, epoch := c.Others(leader)[0], c.Ring().Epoch().Proto()
		vnodes := replicationv1connect.NewPeerVnodeServiceClient(leader.Conn())

		// Raft drops a change that is proposed while another has yet to be applied.
		var changes sync.WaitGroup
		changes.Go(func() {
			_, err := vnodes.AddReplica(t.Context(), &replicationv1.AddReplicaRequest{Vnode: 1, Epoch: epoch, Node: joiner.ID(), Promote: true})
			assert.NoError(t, err)
		})
		time.Sleep(time.Millisecond)
		_, err = vnodes.RemoveReplica(t.Context(), &replicationv1.RemoveReplicaRequest{Vnode: 1, Epoch: epoch, Node: leaver.ID()})
		changes.Wait()
		require.NoError(t, err)
		require.ElementsMatch(t, []string{leader.ID(), joiner.ID(), c.Others(leader, leaver)[0].ID()}, c.Status().GetVnodes()[0].GetVoters())
		c.Eventually("the ring follows", func(context.Context) error { return expect(!slices.Contains(placedOn(c), leaver.Name), "not yet") })
		c.Verify()
	})
}

func TestAReplicaRemovedWhileItsNodeWasDownIsCollectedAndDisturbsNothing(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2}, func(t *testing.T, c *sim.Cluster) {
		busy(c, 2)
		absent := c.Node("n3")
		absent.Crash()
		c.Join()
		c.Retire(absent)
		c.Settle()
		terms := func() (terms []uint64) {
			groups, err := groupsOn(t.Context(), c.Node("n1"))
			require.NoError(t, err)
			for _, g := range groups {
				terms = append(terms, g.GetTerm())
			}
			return terms
		}
		before := terms()

		require.NoError(t, absent.Start())
		c.Eventually("its replicas are deleted", func(ctx context.Context) error {
			groups, err := groupsOn(ctx, absent)
			return expect(err == nil && len(groups) == 0, "it has %v (%v)", groups, err)
		})
		require.Equal(t, before, terms())
		c.Verify()
	})
}

func TestANewNodeGetsVnodeReplicasAndNoOthersMove(t *testing.T) {
	sim.Run(t, sim.Config{Nodes: 4, Vnodes: 32}, func(t *testing.T, c *sim.Cluster) {
		c.Settle()
		before := c.Ring()
		joiner := c.Join()
		c.Eventually("the ring knows it", func(context.Context) error { return expect(len(c.Ring().Nodes()) == 5, "not yet") })
		c.Settle()
		moved := 0
		for i, v := range c.Ring().Vnodes() {
			require.Len(t, v.Nodes, 3)
			require.Subset(t, append([]string{joiner.ID()}, before.Vnodes()[i].Nodes...), v.Nodes)
			if slices.Contains(v.Nodes, joiner.ID()) {
				moved++
			}
		}
		// Node ids are random, so the share is held to its bounds where the planner is tested.
		t.Logf("%d of 96 replicas moved; a fifth is 19", moved)
		require.Positive(t, moved)
	})
}

func TestEveryNodeRestartsAmidOldRumoursOfDeath(t *testing.T) {
	sim.Run(t, sim.Config{Nodes: 4}, func(t *testing.T, c *sim.Cluster) {
		busy(c, 1)
		halves := [][]*sim.Node{c.Nodes()[:2], c.Nodes()[2:]}
		mend := c.Partition(halves[0], halves[1])
		for _, n := range c.Nodes() {
			c.Eventually(n.Name+" holds the other half dead", func(context.Context) error {
				return expect(len(n.Process().Directory().Hosting(node.Membership)) == 2, "not yet")
			})
			setAttributes(c, n, map[string]string{"owner": n.Name})
		}
		// One at a time, so that there is always a member to repeat the rumours.
		for i, n := range c.Nodes() {
			n.Kill()
			if i == 1 {
				mend()
			}
			require.NoError(t, n.Start())
			time.Sleep(100 * time.Millisecond)
		}
		for _, n := range c.Nodes() {
			c.Eventually(n.Name+" sees all alive, as they are now", func(context.Context) error {
				for _, m := range n.Process().Directory().Members() {
					if m.GetStatus() != membershipv1.Status_STATUS_ALIVE || m.GetAttributes()["owner"] != m.GetName() {
						return fmt.Errorf("it sees %v", m)
					}
				}
				return nil
			})
		}
		c.Verify()
	})
}

func TestASlowLossyOrFlappingNodeMovesNothing(t *testing.T) {
	for name, trouble := range map[string]func(c *sim.Cluster, n, peer *sim.Node){
		"slow": func(c *sim.Cluster, n, peer *sim.Node) {
			c.Net.Delay(n.Name, peer.Name, 700*time.Millisecond)
			time.Sleep(2 * time.Second)
		},
		"lossy": func(c *sim.Cluster, n, peer *sim.Node) {
			c.Net.Reset(n.Name, peer.Name)
			c.Net.Cut(peer.Name, n.Name)
			time.Sleep(2 * time.Second)
			c.Net.Mend(peer.Name, n.Name)
		},
		"flapping": func(_ *sim.Cluster, n, _ *sim.Node) {
			n.Isolate()
			time.Sleep(4 * time.Second)
			n.Rejoin()
			time.Sleep(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sim.Run(t, sim.Config{Nodes: 4, Vnodes: 4}, func(t *testing.T, c *sim.Cluster) {
				busy(c, 1)
				before, troubled := c.Ring(), c.Node("n4")
				healthy := c.Others(troubled)
				for turn := range 6 {
					trouble(c, troubled, healthy[turn%len(healthy)])
					for _, n := range healthy {
						for _, m := range n.Process().Directory().Members() {
							require.True(t, m.GetName() == troubled.Name || m.GetStatus() != membershipv1.Status_STATUS_DEAD, "%s sees %v", n, m)
						}
					}
				}
				c.Verify()
				require.Equal(t, before.Vnodes(), c.Ring().Vnodes())
				require.Equal(t, before.Nodes(), c.Ring().Nodes())
			})
		})
	}
}
