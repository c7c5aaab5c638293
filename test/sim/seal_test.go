package sim_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

const (
	fenceProcedure = replicationv1connect.PeerCopyServiceFenceProcedure
	fillProcedure  = replicationv1connect.PeerCopyServiceFillProcedure
)

func TestNothingPastTheSealIsAcknowledgedWhenAFenceIsLost(t *testing.T) {
	onStage(t, sim.Config{Nodes: 5, Replicas: 5}, func(t *testing.T, s *stage) {
		unfenced := s.followers[3]
		s.Drop(sim.Requests(fenceProcedure, unfenced))
		s.Drop(sim.Requests(fillProcedure, unfenced))
		s.HidePrimary(s.primary)
		// The primary goes on writing only until it hears that followers are fenced.
		receipts := s.Hold(sim.Replies(replicationv1connect.PeerFollowerServiceReplicateProcedure, s.followers[:3]...))
		end := s.awaitSeal()

		answer := s.send()
		s.awaitCopy(unfenced, end+1)
		receipts.Lift()
		require.Error(t, <-answer)
	})
}

func TestAnAppendThatRacesTheFenceIsRefusedOrCounted(t *testing.T) {
	for lead := time.Duration(0); lead <= 12*time.Millisecond; lead += 3 * time.Millisecond {
		t.Run(fmt.Sprint("ahead by ", lead), func(t *testing.T) {
			onStage(t, sim.Config{SyncLatency: 8 * time.Millisecond}, func(t *testing.T, s *stage) {
				fences := s.Hold(sim.Requests(fenceProcedure, s.followers...))
				s.HidePrimary(s.primary)
				<-fences.Hit()
				answer := s.send()
				time.Sleep(lead)
				fences.Lift()
				if end := s.awaitSeal(); <-answer == nil {
					require.EqualValues(t, 4, end)
				}
			})
		})
	}
}

func TestADamagedCopyGivesTheSealNoAnswer(t *testing.T) {
	for name, damage := range map[string]func(*testing.T, *sim.Node){
		"a flipped bit": func(t *testing.T, n *sim.Node) { require.Positive(t, damageFirstRecord(t, n, sim.SegmentStore)) },
		"deleted files": func(t *testing.T, n *sim.Node) {
			for _, file := range append(n.Disk.Files(sim.SegmentFiles), n.Disk.Files(sim.JournalFiles)...) {
				require.NoError(t, n.Disk.Delete(file))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
				behind, damaged := s.followers[0], s.followers[1]
				s.holdShipments(behind)
				s.write(3)
				damaged.Kill()
				s.primary.Kill()
				damage(t, damaged)

				asked := s.Intercept(sim.Requests(fenceProcedure, damaged), pass)
				answered := s.Intercept(sim.Replies(fenceProcedure, damaged), pass)
				require.NoError(t, damaged.Start())
				time.Sleep(longEnough)
				require.Positive(t, asked.Hits())
				require.Zero(t, answered.Hits())
				require.False(t, s.sealed())

				require.NoError(t, s.primary.Start())
				require.EqualValues(t, 6, s.awaitSeal())
			})
		})
	}
}

func pass(context.Context, sim.Message) error { return nil }

func TestASuccessorFinishesTheSealOfACoordinatorThatCrashed(t *testing.T) {
	onStage(t, sim.Config{Nodes: 5, Replicas: 5}, func(t *testing.T, s *stage) {
		coordinator := s.followers[0]
		crash := s.Once(sim.Replies(fenceProcedure, s.followers[1:]...), func(sim.Message) { coordinator.Crash() })
		s.primary.Kill()
		<-crash.Hit()
		require.EqualValues(t, 3, s.awaitSeal(), "no writer has to ask for it")
		s.Produce(stagedTopic, 5)
	})
}

func TestAReturningPrimarysUnacknowledgedTailIsTrimmed(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		s.Partition([]*sim.Node{s.primary}, s.followers)
		answer := s.send()
		s.awaitCopy(s.primary, 4)
		s.primary.Crash()
		require.EqualValues(t, 3, s.awaitSeal())
		s.Produce(stagedTopic, 5)

		s.Converge()
		require.Error(t, <-answer)
		s.awaitCopy(s.primary, 3)
		require.Len(t, s.ReadAll(stagedTopic), 8)
	})
}

func TestARetryIsStoredOnceWhenThePrimaryDiesBeforeItAcknowledges(t *testing.T) {
	for name, produce := range map[string]func(*stage){
		"Go client": func(s *stage) { s.Produce(stagedTopic, 1) },
		"plain API": func(s *stage) { require.NoError(s.t, s.Load.ProducePlain(s.t.Context(), stagedTopic, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
				kill := s.Once(sim.Replies(logv1connect.BatchServiceAppendProcedure), func(sim.Message) { s.primary.Kill() })
				produce(s)
				require.Equal(t, 1, kill.Hits())
				require.EqualValues(t, 4, s.awaitSeal(), "the first attempt was stored")
				require.Len(t, s.ReadAll(stagedTopic), 4)
			})
		})
	}
}

func TestASealWaitsForJustEnoughAnswers(t *testing.T) {
	for replicas, needed := range map[int]int{2: 1, 3: 2, 4: 2, 5: 3} {
		t.Run(fmt.Sprintf("%d of %d", needed, replicas), func(t *testing.T) {
			onStage(t, sim.Config{Nodes: replicas, Replicas: replicas}, func(t *testing.T, s *stage) {
				nodes := append(slices.Clone(s.followers), s.primary)
				s.Drop(sim.Requests(fenceProcedure, nodes[needed:]...))
				last := s.Drop(sim.Requests(fenceProcedure, nodes[needed-1]))
				s.Drop(func(m sim.Message) bool { return m.Of(replicationv1connect.PeerPrimaryServiceName) })
				time.Sleep(longEnough)
				require.Positive(t, last.Hits())
				require.False(t, s.sealed())

				last.Lift()
				require.EqualValues(t, 3, s.awaitSeal())
			})
		})
	}
}

func TestAFollowerThatMissedTheWholeSegmentHelpsToSealIt(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		absent := s.primary
		absent.Kill()
		s.open()
		require.Contains(t, s.followers, absent)
		s.write(2)

		s.primary.Kill()
		require.NoError(t, absent.Start())
		require.EqualValues(t, 5, s.awaitSeal())
		s.awaitCopy(absent, 5)
		s.Produce(stagedTopic, 5)
	})
}

func TestALateTailCopyMakesTheOldPrimaryAcknowledgeNothing(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		shipments := s.holdShipments()
		answer := s.send()
		s.awaitCopy(s.primary, 4)
		// The followers are not told of the sealed end, or they would refuse the tail outright.
		s.Drop(func(m sim.Message) bool {
			fill, _ := m.Body.(*replicationv1.FillRequest)
			return fill.GetSealed()
		})
		s.HidePrimary(s.primary)
		require.EqualValues(t, 3, s.awaitSeal())

		late := s.followers[1]
		_, err := replicationv1connect.NewPeerCopyServiceClient(late.Conn()).Fill(t.Context(), &replicationv1.FillRequest{
			Assignment: &replicationv1.Assignment{Segment: s.ref(), Topic: stagedTopic, Assigned: s.segment().GetReplicas()[2].GetAssigned()},
			End:        4, Sources: []string{s.primary.ID()},
		})
		require.NoError(t, err)
		s.awaitCopy(late, 4)
		shipments.Lift()
		require.Error(t, <-answer)

		s.Converge()
		require.Len(t, s.ReadAll(stagedTopic), 3)
	})
}

func TestASealDoesNotWaitForATailThatCannotCommit(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		s.Drop(func(m sim.Message) bool {
			return m.Of(replicationv1connect.PeerPrimaryServiceName) && m.Caller != sim.ClientHost
		})
		s.Drop(sim.Requests(fenceProcedure))
		for _, n := range s.followers {
			s.awaitCopy(n, 3)
		}
		for _, n := range s.followers { // neither resumes its copy
			n.Kill()
			require.NoError(t, n.Start())
		}
		s.send()
		s.awaitCopy(s.primary, 4)

		ctx, cancel := context.WithTimeout(t.Context(), longEnough)
		defer cancel()
		_, err := replicationv1connect.NewPeerPrimaryServiceClient(s.primary.Conn()).Close(ctx, &replicationv1.CloseRequest{Segment: s.ref()})
		require.ErrorContains(t, err, "too few followers")
	})
}

func TestStalledSegmentsDoNotWaitForEachOtherToBeSealed(t *testing.T) {
	const segments = 64 // more than get a turn while one primary fails to answer
	sim.Run(t, sim.Config{}, func(t *testing.T, c *sim.Cluster) {
		var appends []func()
		for i := range segments {
			topic := fmt.Sprint("stalled-", i)
			c.CreateTopic(topic, 1)
			route, err := logv1connect.NewRouteServiceClient(c.Conn()).Route(t.Context(), &logv1.RouteRequest{Topic: topic})
			require.NoError(t, err)
			primary := c.NodesOf(c.Describe(topic).GetSegments()[0])[0].Conn()
			appends = append(appends, func() { _ = c.Load.AppendOnce(t.Context(), primary, topic, route) })
		}
		shipments := c.Hold(sim.Requests(replicationv1connect.PeerFollowerServiceReplicateProcedure))
		closes := c.Hold(sim.Requests(replicationv1connect.PeerPrimaryServiceCloseProcedure))
		begun := make(chan int, 1)
		c.Once(sim.Requests(replicationv1connect.PeerCopyServiceFenceProcedure), func(sim.Message) { begun <- closes.Hits() })
		var writers sync.WaitGroup
		for _, write := range appends {
			writers.Go(write)
		}
		sealing := <-begun
		shipments.Lift()
		closes.Lift()
		writers.Wait()
		require.Equal(t, segments, sealing, "seals begun before the first gave up on its primary")
		c.Verify()
	})
}
