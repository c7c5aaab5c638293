package sim_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/test/sim"
)

func TestAConfirmedRecoveryCarriesOnFromTheSurvivor(t *testing.T) {
	sim.Run(t, sim.Config{Vnodes: 2, SegmentBytes: 1 << 20}, func(t *testing.T, c *sim.Cluster) {
		c.CreateTopic(stagedTopic, 1)
		c.Produce(stagedTopic, 50)
		time.Sleep(time.Second) // so that the survivor has it all, and the checker can demand it all
		survivor := c.NodesOf(c.Describe(stagedTopic).GetSegments()[0])[1]
		request := &rebalancerv1.RecoverRequest{Confirm: true}
		for _, n := range c.Others(survivor) {
			n.Crash()
			request.Nodes = append(request.Nodes, n.Name)
		}
		c.Join()
		c.Join()
		time.Sleep(longEnough)
		require.Equal(t, rebalancerv1.Health_HEALTH_UNAVAILABLE, c.Status().GetHealth(), "nothing automatic gives up on a majority")

		res, err := c.Rebalancer().Recover(t.Context(), request)
		require.NoError(t, err)
		require.Len(t, res.GetVnodes(), 2)
		require.Len(t, res.GetSegments(), 1)
		require.True(t, res.GetSegments()[0].GetOpen())
		require.EqualValues(t, 50, res.GetSegments()[0].GetKeptRecords())
		c.Produce(stagedTopic, 10)
		c.Settle()
		c.Verify() // which starts the nodes that were given up, to no effect
	})
}

// giveUp starts a successor for each of the given nodes, which are down, and recovers without them.
func giveUp(c *sim.Cluster, lost ...*sim.Node) {
	request := &rebalancerv1.RecoverRequest{Confirm: true}
	for _, n := range lost {
		c.Join()
		request.Nodes = append(request.Nodes, n.Name)
	}
	c.Eventually("the cluster has recovered", func(ctx context.Context) error {
		_, err := c.Rebalancer().Recover(ctx, request)
		return err
	})
	c.Settle()
}

// createMany returns the names of new topics, by the half of the ring that they hash into.
func createMany(c *sim.Cluster) (lower, upper []string) {
	for i := range 12 {
		name := fmt.Sprint("many-", i)
		if c.CreateTopic(name, 1); keyspace.HashString(name) < upperHalf {
			lower = append(lower, name)
		} else {
			upper = append(upper, name)
		}
	}
	return lower, upper
}

// requireTopics demands that these topics exist, each in one vnode, and that the ring can split again.
func requireTopics(t *testing.T, c *sim.Cluster, want []string) {
	t.Helper()
	require.EqualValues(t, len(want), c.Status().GetContents().GetTopics())
	for _, name := range want {
		c.Describe(name)
	}
	reshard(c, 4)
	c.Settle()
}

func TestASurvivorThatMissedASplitOwnsOnlyItsArc(t *testing.T) {
	withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
		lower, upper := createMany(c)
		behind := c.Others(c.Leader(1))[0]
		cut := c.Once(sim.Requests(replicationv1connect.PeerCoordinatorServiceSplitVnodeProcedure), func(sim.Message) { behind.Crash() })
		reshard(c, 2)
		<-cut.Hit()
		c.Eventually("the ring has advanced", func(context.Context) error { return expect(len(c.Ring().Vnodes()) == 2, "not yet") })
		lost := slices.DeleteFunc(c.Nodes()[:3], func(n *sim.Node) bool { return n == behind })
		for _, n := range lost {
			n.Crash()
		}
		require.NoError(t, behind.Start())
		giveUp(c, lost...)

		// Its replica of the target never got the upper half's topics, which are lost. Their names are free.
		for _, name := range upper {
			c.CreateTopic(name, 1)
		}
		requireTopics(t, c, slices.Concat(lower, upper))
	})
}

func TestRecoveryKeepsWhateverIsLeftOfASplitInFlight(t *testing.T) {
	for _, tc := range []struct {
		name       string
		step       sim.Match
		loseSource bool
	}{
		{"the source is lost once the target serves", sim.Replies(replicationv1connect.PeerCoordinatorServiceSplitVnodeProcedure), true},
		{"the source is lost before the target serves", installs(true), true},
		{"the target is lost", installs(true), false},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sim.Run(t, sim.Config{Replicas: 1, Unformed: true, Tune: controlOnTwo}, func(t *testing.T, c *sim.Cluster) {
				formWithControlNodes(t, c)
				lower, upper := createMany(c)
				source := c.Leader(1)
				// A draining node gets no new vnode, so the two groups share no node.
				_, err := c.Rebalancer().SetPaused(t.Context(), &rebalancerv1.SetPausedRequest{Paused: true})
				require.NoError(t, err)
				_, err = c.Rebalancer().Drain(t.Context(), &rebalancerv1.DrainRequest{Node: source.Name})
				require.NoError(t, err)

				held := c.Hold(tc.step)
				reshard(c, 2)
				<-held.Hit()
				split, _ := c.Ring().Pending()
				lost, kept := c.Node(split.Target.Nodes[0]), lower
				if tc.loseSource {
					lost, kept = source, upper
				}
				lost.Crash()
				held.Lift()
				_, err = c.Rebalancer().Remove(t.Context(), &rebalancerv1.RemoveRequest{Node: lost.Name})
				require.Error(t, err)

				c.Eventually("moves resume", func(ctx context.Context) error {
					_, err := c.Rebalancer().SetPaused(ctx, &rebalancerv1.SetPausedRequest{})
					return err
				})
				giveUp(c, lost)
				requireTopics(t, c, kept)
			})
		})
	}
}

func TestRecoveryRevivesAGroupThatLostItsQuorumInAJointChange(t *testing.T) {
	withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
		lower, upper := createMany(c)
		leader := c.Leader(1)
		dead, follower := c.Others(leader)[0], c.Others(leader)[1]
		dead.Crash()
		c.Join()
		// The follower stores the joint configuration, and dies before it can store the way out.
		follower.Disk.SetLatency(200 * time.Millisecond)
		c.Eventually("the dead node is removed", func(ctx context.Context) error {
			_, err := c.Rebalancer().Remove(ctx, &rebalancerv1.RemoveRequest{Node: dead.Name})
			return err
		})
		for joint, deadline := false, time.Now().Add(sim.Patience); !joint; time.Sleep(time.Millisecond) {
			groups, err := groupsOn(t.Context(), leader)
			require.NoError(t, err)
			require.True(t, time.Now().Before(deadline), "the group never entered a joint change")
			joint = slices.ContainsFunc(groups[0].GetMembers(), func(m *replicationv1.VnodeMember) bool {
				return m.GetRole() == replicationv1.VnodeRole_VNODE_ROLE_OUTGOING
			})
		}
		follower.Crash()
		time.Sleep(longEnough)
		require.Equal(t, rebalancerv1.Health_HEALTH_UNAVAILABLE, c.Status().GetHealth())
		giveUp(c, follower)
		requireTopics(t, c, slices.Concat(lower, upper))
	})
}

func TestARecoveryThatFormedTooFewReplicasIsCompletedByTheNext(t *testing.T) {
	withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
		lost := c.Nodes()[:3]
		successors := []*sim.Node{c.Join(), c.Join(), c.Join()}
		for _, n := range lost {
			n.Crash()
		}
		dropped := c.Drop(sim.Requests(replicationv1connect.PeerVnodeServiceFormVnodeProcedure, successors[1:]...))
		c.Eventually("a recovery fails halfway", func(ctx context.Context) error {
			_, err := c.Rebalancer().Recover(ctx, &rebalancerv1.RecoverRequest{Nodes: []string{"n1", "n2", "n3"}, Confirm: true})
			return expect(dropped.Hits() > 0, "it ended with %v", err)
		})
		dropped.Lift()
		giveUp(c)
		c.CreateTopic(stagedTopic, 1)
		requireTopics(t, c, []string{stagedTopic})
	})
}

func TestRecoveryWithNoLostNodeStepsOverDamageToTheOnlyCopy(t *testing.T) {
	sim.Run(t, sim.Config{Nodes: 1}, func(t *testing.T, c *sim.Cluster) {
		// The checker would rightly miss the damaged records, so these are not in the history.
		produce := func(records int) {
			request := &logv1.ProduceRequest{Topic: stagedTopic}
			for range records {
				request.Records = append(request.Records, &logv1.Record{Value: []byte("once")})
			}
			_, err := logv1connect.NewLogServiceClient(c.Conn()).Produce(t.Context(), request)
			require.NoError(t, err)
		}
		n := c.Node("n1")
		c.CreateTopic(stagedTopic, 1)
		produce(5)
		_, err := c.Topics().SplitRange(t.Context(), &logv1.SplitRangeRequest{Topic: stagedTopic})
		require.NoError(t, err)
		produce(3)
		time.Sleep(longEnough)
		require.NoError(t, n.Stop())
		require.NoError(t, n.Disk.Edit(n.Disk.Files(sim.SegmentFiles)[0], func(data []byte) { data[bytes.Index(data, []byte("once"))] ^= 1 }))
		require.NoError(t, n.Start())
		fetch := func(ctx context.Context) (*logv1.FetchResponse, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return logv1connect.NewLogServiceClient(c.Conn()).Fetch(ctx, &logv1.FetchRequest{Topic: stagedTopic})
		}
		c.Eventually("a reader meets the damage", func(ctx context.Context) error {
			_, err := fetch(ctx)
			return expect(err != nil && c.Status().GetHealth() != rebalancerv1.Health_HEALTH_HEALTHY, "it got %v", err)
		})
		require.Equal(t, "braid cluster recover --dry-run", c.Status().GetFindings()[0].GetCommand())

		res, err := c.Rebalancer().Recover(t.Context(), &rebalancerv1.RecoverRequest{Confirm: true})
		require.NoError(t, err)
		require.Len(t, res.GetSegments(), 1)
		require.EqualValues(t, 5, res.GetSegments()[0].GetLostRecords())
		c.Converge()
		c.Eventually("the later records are read", func(ctx context.Context) error {
			res, err := fetch(ctx)
			return expect(len(res.GetRecords()) == 3, "it got %v (%v)", res, err)
		})
	})
}

func TestASurvivorThatIsBehindReusesNoSegmentNumber(t *testing.T) {
	withControlNodes(t, 1, func(t *testing.T, c *sim.Cluster) {
		route := func() (number uint64) {
			c.Eventually("a segment is open", func(ctx context.Context) error {
				res, err := logv1connect.NewRouteServiceClient(c.Conn()).Route(ctx, &logv1.RouteRequest{Topic: stagedTopic})
				number = res.GetSegment()
				return err
			})
			return number
		}
		c.CreateTopic(stagedTopic, 1)
		time.Sleep(time.Second) // so that every replica has the topic
		behind := c.Others(c.Leader(1))[0]
		behind.Crash()
		used := route()
		lost := slices.DeleteFunc(c.Nodes()[:3], func(n *sim.Node) bool { return n == behind })
		for _, n := range lost {
			n.Crash()
		}
		require.NoError(t, behind.Start())
		giveUp(c, lost...)

		require.Greater(t, route(), used)
		c.Produce(stagedTopic, 200)
		c.Verify()
	})
}
