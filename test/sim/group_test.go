package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/test/sim"
	"github.com/braid/braid/test/workload"
)

const (
	groupTopic  = "clicks" // its hash lies in the half that a vnode split moves
	stagedGroup = "billing"
)

// groupStage is a cluster with one topic and one group.
type groupStage struct {
	*sim.Cluster
	t      *testing.T
	client *client.Client
}

func withGroup(t *testing.T, ranges uint32, test func(*testing.T, *groupStage)) {
	t.Helper()
	tune := func(cfg *node.Config) { cfg.Replication.Scaling.MergeAfter = longEnough }
	sim.Run(t, sim.Config{Tune: tune}, func(t *testing.T, c *sim.Cluster) {
		c.CreateTopic(groupTopic, ranges)
		test(t, &groupStage{c, t, c.Load.Client})
		c.Verify()
	})
}

// busy keeps writing to the topic, and returns a group whose reading is checked.
func (s *groupStage) busy() *workload.Group {
	s.Load.Start(workload.Mix{Topic: groupTopic, Producers: 1, Pause: 50 * time.Millisecond})
	return s.Load.NewGroup(groupTopic, stagedGroup)
}

func (s *groupStage) start(g *workload.Group, name string) *workload.Member {
	s.t.Helper()
	m, err := g.Join(client.MemberConfig{Name: name, ProgressTimeout: 2 * time.Second}, time.Millisecond)
	require.NoError(s.t, err)
	return m
}

func (s *groupStage) join(cfg client.MemberConfig) *client.Member {
	s.t.Helper()
	m, err := s.client.Join(s.t.Context(), groupTopic, stagedGroup, cfg)
	require.NoError(s.t, err)
	return m
}

func (s *groupStage) describe() *logv1.DescribeGroupResponse {
	s.t.Helper()
	described, err := s.client.DescribeGroup(s.t.Context(), groupTopic, stagedGroup)
	require.NoError(s.t, err)
	return described
}

func (s *groupStage) lag() int { return int(s.describe().GetGroup().GetLagRecords()) }

func (s *groupStage) commit(receipt string) error {
	return s.client.Commit(s.t.Context(), groupTopic, stagedGroup, receipt)
}

// await waits until the group's description satisfies a condition.
func (s *groupStage) await(what string, holds func(*logv1.DescribeGroupResponse) bool) (described *logv1.DescribeGroupResponse) {
	s.t.Helper()
	s.Eventually(what, func(ctx context.Context) (err error) {
		if described, err = s.client.DescribeGroup(ctx, groupTopic, stagedGroup); err == nil && !holds(described) {
			err = fmt.Errorf("it is %v", described)
		}
		return err
	})
	return described
}

// settled waits until so many members hold even shares of all ranges, and returns who holds each.
func (s *groupStage) settled(members int) (holders map[uint64]string) {
	s.t.Helper()
	s.await("the group has settled", func(d *logv1.DescribeGroupResponse) bool {
		shares := map[string]int{}
		holders = map[uint64]string{}
		for _, r := range d.GetRanges() {
			if holders[r.GetRange()] = r.GetMember(); r.GetMember() == "" || r.GetRevoked() {
				return false
			}
			shares[r.GetMember()]++
		}
		return len(d.GetGroup().GetMembers()) == members && len(shares) == members &&
			!slices.ContainsFunc(d.GetGroup().GetMembers(), func(m string) bool { return shares[m] < len(holders)/members })
	})
	return holders
}

// flowing waits until the group has handled some more records.
func (s *groupStage) flowing(g *workload.Group) {
	s.t.Helper()
	before, _ := g.Counts()
	s.Eventually("the group reads on", func(context.Context) error {
		if now, _ := g.Counts(); now < before+20 {
			return errors.New("it does not")
		}
		return nil
	})
}

func (s *groupStage) moveToAnotherVnode() {
	s.t.Helper()
	former := s.Describe(groupTopic).GetVnode()
	_, err := rebalancerv1connect.NewRebalancerServiceClient(s.Conn()).Reshard(s.t.Context(), &rebalancerv1.ReshardRequest{Vnodes: 2})
	require.NoError(s.t, err)
	s.Eventually("the topic has moved", func(context.Context) error {
		if s.Describe(groupTopic).GetVnode() == former {
			return errors.New("it has not")
		}
		return nil
	})
}

// take polls until it has count records, and returns the receipt and offset of each.
func take(t *testing.T, m *client.Member, count int) (receipts []string, offsets []uint64) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), sim.Patience)
	defer cancel()
	for len(receipts) < count {
		records, err := m.Poll(ctx, count-len(receipts))
		require.NoError(t, err)
		for i, r := range records {
			receipts, offsets = append(receipts, m.Receipt(i)), append(offsets, r.Offset)
		}
	}
	return receipts, offsets
}

func requireNothing(t *testing.T, m *client.Member) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), longEnough)
	defer cancel()
	_, err := m.Poll(ctx, 1)
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func requireReason(t *testing.T, want logv1.Reason, err error) {
	t.Helper()
	require.Equal(t, want, client.Reason(err), "%v", err)
}

func requireNoRepeats(t *testing.T, g *workload.Group) {
	t.Helper()
	_, repeats := g.Counts()
	require.Zero(t, repeats)
}

func changed(before, after map[uint64]string) (ranges int) {
	for id := range before {
		if before[id] != after[id] {
			ranges++
		}
	}
	return ranges
}

func TestACleanJoinOrLeaveMovesOnlyWhatItMustAndRepeatsNothing(t *testing.T) {
	withGroup(t, 6, func(t *testing.T, s *groupStage) {
		g := s.busy()
		a := s.start(g, "a")
		s.start(g, "b")
		two := s.settled(2)
		s.flowing(g)
		s.start(g, "c")
		three := s.settled(3)
		require.Equal(t, 2, changed(two, three))
		s.flowing(g)
		a.Leave()
		require.Equal(t, 2, changed(three, s.settled(2)))
		s.flowing(g)
		requireNoRepeats(t, g)
	})
}

func TestTheRangesOfAKilledOrStalledMemberGoToTheOthers(t *testing.T) {
	withGroup(t, 3, func(_ *testing.T, s *groupStage) {
		g := s.busy()
		killed, stalled := s.start(g, "killed"), s.start(g, "stalled")
		s.start(g, "steady")
		s.settled(3)
		s.flowing(g)
		killed.Kill()
		s.settled(2)
		stalled.Stall(longEnough)
		s.settled(1)
		s.flowing(g)
		s.settled(2)
	})
}

func TestMembersKeepTheirRangesAndRepeatNothingWhenTheCoordinatorChanges(t *testing.T) {
	for name, change := range map[string]func(*groupStage){
		"killed":      func(s *groupStage) { s.Coordinator(groupTopic).Kill() },
		"stopped":     func(s *groupStage) { require.NoError(s.t, s.Coordinator(groupTopic).Stop()) },
		"power cut":   func(s *groupStage) { s.Coordinator(groupTopic).Crash() },
		"vnode split": (*groupStage).moveToAnotherVnode,
	} {
		t.Run(name, func(t *testing.T) {
			withGroup(t, 2, func(t *testing.T, s *groupStage) {
				g := s.busy()
				for range 2 {
					_, err := g.Join(client.MemberConfig{}, 0)
					require.NoError(t, err)
				}
				before := s.settled(2)
				s.flowing(g)
				change(s)
				time.Sleep(longEnough)
				s.flowing(g)
				require.Equal(t, before, s.settled(2))
				requireNoRepeats(t, g)
			})
		})
	}
}

func TestACommitDuringARebalanceCompletesItAndALaterOneChangesNothing(t *testing.T) {
	withGroup(t, 2, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 40)
		a := s.join(client.MemberConfig{})
		receipts, _ := take(t, a, 40)
		b := s.join(client.MemberConfig{})
		requireNothing(t, b)

		require.NoError(t, s.commit(receipts[39]))
		s.settled(2)
		require.NoError(t, s.commit(receipts[5]))
		require.Zero(t, s.lag())
		requireNothing(t, b)
		s.Produce(groupTopic, 40)
		take(t, b, 1)
	})
}

func TestACommitAfterEvictionIsRefusedAndReadingGoesOn(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 10)
		m := s.join(client.MemberConfig{ProgressTimeout: time.Second})
		receipts, _ := take(t, m, 10)
		require.NoError(t, s.commit(receipts[3]))
		evicted := s.await("the stall is reported", func(d *logv1.DescribeGroupResponse) bool { return d.GetStuck().GetObstacle() != nil })
		require.Empty(t, evicted.GetGroup().GetMembers())
		require.EqualValues(t, 4, evicted.GetStuck().GetOffset())

		requireReason(t, logv1.Reason_REASON_STALE_GENERATION, s.commit(receipts[9]))
		_, err := m.Poll(t.Context(), 1)
		requireReason(t, logv1.Reason_REASON_MEMBER_STALLED, err)
		again, offsets := take(t, m, 6)
		require.Equal(t, []uint64{4, 5, 6, 7, 8, 9}, offsets)

		s.Coordinator(groupTopic).Kill()
		requireReason(t, logv1.Reason_REASON_STALE_GENERATION, s.commit(receipts[9]))
		require.NoError(t, s.commit(again[5]))
		require.Zero(t, s.lag())
	})
}

func TestAMemberIsNotEvictedForBeingIdleOrSlow(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		g := s.Load.NewGroup(groupTopic, stagedGroup)
		_, err := g.Join(client.MemberConfig{ProgressTimeout: time.Second}, 500*time.Millisecond)
		require.NoError(t, err)
		before := s.settled(1)
		time.Sleep(longEnough)
		s.Produce(groupTopic, 20)
		s.flowing(g)
		require.Equal(t, before, s.settled(1))
	})
}

func TestCommitsSurviveAPowerCutOfEveryNode(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 10)
		receipts, _ := take(t, s.join(client.MemberConfig{}), 10)
		require.NoError(t, s.commit(receipts[6]))
		for _, n := range s.Nodes() {
			n.Crash()
		}
		s.Converge()
		require.Equal(t, 3, s.lag())
	})
}

func TestUncommittedDeliveryIsBoundedAndAReceiptCommitsAllBeforeIt(t *testing.T) {
	withGroup(t, 4, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 100)
		m := s.join(client.MemberConfig{MaxUncommitted: 60})
		receipts, _ := take(t, m, 60)
		requireNothing(t, m)
		require.NoError(t, s.commit(receipts[49]))
		require.Equal(t, 50, s.lag())
		take(t, m, 40)
	})
}

func TestAGroupReadsABacklogInOrderThroughSplitsAMergeAndARewind(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		for _, reshape := range []func(context.Context, string, uint64) ([]*logv1.Range, error){s.client.SplitRange, s.client.SplitRange, s.client.MergeRanges} {
			s.Produce(groupTopic, 30)
			_, err := reshape(t.Context(), groupTopic, 0)
			require.NoError(t, err)
		}
		s.Produce(groupTopic, 30)
		for range 2 {
			_, err := s.client.ResetGroup(t.Context(), groupTopic, stagedGroup, client.Start())
			require.NoError(t, err)
			require.Equal(t, 120, s.lag())
			g := s.Load.NewGroup(groupTopic, stagedGroup)
			a, b := s.start(g, "a"), s.start(g, "b")
			s.await("the backlog is committed", func(d *logv1.DescribeGroupResponse) bool { return d.GetGroup().GetLagRecords() == 0 })
			a.Leave()
			b.Leave()
			requireNoRepeats(t, g)
		}
	})
}

func TestMoreMembersThanRangesSplitTheTopicUntilTheyLeave(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		g := s.Load.NewGroup(groupTopic, stagedGroup)
		s.Produce(groupTopic, 10)
		s.start(g, "a")
		b, c := s.start(g, "b"), s.start(g, "c")
		require.Len(t, s.settled(3), 3)
		s.Produce(groupTopic, 10)
		time.Sleep(2 * longEnough)
		before := s.Describe(groupTopic).GetRanges()
		c.Leave()
		time.Sleep(longEnough / 2)
		require.Len(t, s.Describe(groupTopic).GetRanges(), len(before), "a member that restarts reshapes nothing")
		b.Leave()
		s.await("the ranges have merged", func(d *logv1.DescribeGroupResponse) bool { return len(d.GetRanges()) == 1 })
	})
}

func TestAMemberThatLosesItsWayInRejoinsThroughAnotherNode(t *testing.T) {
	withGroup(t, 1, func(_ *testing.T, s *groupStage) {
		g := s.busy()
		s.start(g, "a")
		s.flowing(g)
		for _, n := range s.Nodes() {
			s.Net.Cut(n.Name, sim.ClientHost)
			s.flowing(g)
			s.Net.Mend(n.Name, sim.ClientHost)
		}
		lost := s.Drop(sim.Replies(logv1connect.GroupServiceCommitProcedure))
		<-lost.Hit()
		lost.Lift()
		s.flowing(g)
	})
}

func TestAMemberDeliversNothingWhileItCannotHearOfItsRanges(t *testing.T) {
	withGroup(t, 1, func(t *testing.T, s *groupStage) {
		s.Produce(groupTopic, 10)
		m := s.join(client.MemberConfig{})
		take(t, m, 1)
		deaf := s.Drop(func(m sim.Message) bool { return m.Procedure == logv1connect.AssignmentServiceJoinProcedure })
		s.await("the member is evicted", func(d *logv1.DescribeGroupResponse) bool { return len(d.GetGroup().GetMembers()) == 0 })
		requireNothing(t, m)
		deaf.Lift()
		_, offsets := take(t, m, 1)
		require.Zero(t, offsets[0])
	})
}
