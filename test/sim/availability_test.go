package sim_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
	"github.com/braid/braid/test/workload"
)

const (
	readProcedure = logv1connect.BatchServiceReadProcedure
	// onlyTheReserve is less free space than a node keeps for fences and raft.
	onlyTheReserve = 1 << 20
)

// awaitTrouble waits until the cluster's status gives the reason why a node takes no writes.
func (s *stage) awaitTrouble(n *sim.Node, reason string) {
	s.t.Helper()
	s.Eventually("the status shows why", func(context.Context) error {
		findings := s.Status().GetFindings()
		for _, finding := range findings {
			if strings.Contains(finding.GetMessage(), n.Name) && strings.Contains(finding.GetMessage(), reason) {
				return nil
			}
		}
		return fmt.Errorf("it shows %v", findings)
	})
}

func TestWritesMoveOffAFullDisk(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		full := s.primary
		full.Disk.SetFree(onlyTheReserve)
		s.awaitTrouble(full, "full")
		s.Produce(stagedTopic, 5)
		s.open()
		require.NotEqual(t, full, s.primary)

		full.Kill()
		require.NoError(t, full.Start())
		s.Produce(stagedTopic, 5)
		full.Disk.SetFree(0)
		s.Produce(stagedTopic, 5)
	})
}

func TestAClusterOfFullDisksRefusesWritesAndStillReadsAndDeletes(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		s.CreateTopic("ballast", 1)
		_, err := logv1connect.NewLogServiceClient(s.Conn()).Produce(t.Context(),
			&logv1.ProduceRequest{Topic: "ballast", Records: []*logv1.Record{{Value: make([]byte, 64<<10)}}})
		require.NoError(t, err)
		for _, n := range s.Nodes() {
			n.Kill()
			n.Disk.SetFree(onlyTheReserve)
			require.NoError(t, n.Start())
		}

		_, err = logv1connect.NewRouteServiceClient(s.Conn()).Route(t.Context(), &logv1.RouteRequest{Topic: stagedTopic})
		require.Equal(t, logv1.Reason_REASON_TOO_FEW_NODES, fault.Reason(err), err)
		require.ErrorContains(t, err, "the disk is full")
		require.Len(t, s.ReadAll(stagedTopic), 3)

		ballast := fmt.Sprintf("%016x", s.Describe("ballast").GetTopic().GetId())
		require.NotEmpty(t, s.primary.Disk.Files(ballast))
		_, err = s.Topics().DeleteTopic(t.Context(), &logv1.DeleteTopicRequest{Name: "ballast"})
		require.NoError(t, err)
		s.Eventually("its files are gone", func(context.Context) error {
			if files := s.primary.Disk.Files(ballast); len(files) > 0 {
				return fmt.Errorf("%v remain", files)
			}
			return nil
		})

		s.Heal()
		s.Produce(stagedTopic, 5)
	})
}

func TestWritesMoveAfterAFailedSync(t *testing.T) {
	onStage(t, sim.Config{}, func(_ *testing.T, s *stage) {
		failed := s.primary
		for range 4 { // it stays in trouble until a probe of its disk succeeds
			failed.Disk.FailSync(sim.SegmentStore)
		}
		s.Produce(stagedTopic, 5)
		s.awaitTrouble(failed, "failed")
		s.awaitSeal()
		s.Produce(stagedTopic, 5)

		s.Converge()
		for _, n := range s.Nodes() {
			n.Crash()
		}
	})
}

func TestWritesMoveOffAHungDiskWhileGossipStaysHealthy(t *testing.T) {
	for _, role := range []string{"primary", "coordinator", "both"} {
		t.Run(role, func(t *testing.T) {
			onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
				hung := s.primary
				switch role {
				case "coordinator":
					hung = s.followers[0]
				case "both":
					s.coordinateFrom(hung)
				}
				hung.Disk.Hang()
				s.Produce(stagedTopic, 5)
				s.awaitTrouble(hung, "stalled")
				_, err := s.Topics().SplitRange(t.Context(), &logv1.SplitRangeRequest{Topic: stagedTopic})
				require.NoError(t, err)
				s.Produce(stagedTopic, 5)

				member, _ := s.followers[1].Process().Directory().Member(hung.ID())
				require.Equal(t, membershipv1.Status_STATUS_ALIVE, member.GetStatus())
			})
		})
	}
}

func TestWritesGoOnWithoutChurnWhenOneLinkIsCut(t *testing.T) {
	roles := []string{"primary", "coordinator", "follower"}
	for _, cut := range [][][2]int{{{0, 1}}, {{1, 0}}, {{0, 2}}, {{2, 1}}, {{0, 1}, {1, 0}}, {{1, 2}, {2, 1}}} {
		name := fmt.Sprintf("from %s to %s", roles[cut[0][0]], roles[cut[0][1]])
		if len(cut) == 2 {
			name += " and back"
		}
		t.Run(name, func(t *testing.T) {
			onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
				nodes := append([]*sim.Node{s.primary}, s.followers...)
				for _, link := range cut {
					s.Net.Cut(nodes[link[0]].Name, nodes[link[1]].Name)
				}
				s.Load.Start(workload.Mix{Topic: stagedTopic, Producers: 1, Tailers: 1, Pause: 500 * time.Millisecond})
				time.Sleep(longEnough)
				terms, fences := s.terms(), s.Intercept(sim.Requests(fenceProcedure), pass)
				acknowledged := s.History.Totals().Acknowledged

				time.Sleep(2 * longEnough)
				require.Equal(t, terms, s.terms(), "elections")
				require.Zero(t, fences.Hits(), "failovers")
				require.Greater(t, s.History.Totals().Acknowledged, acknowledged+20)
			})
		})
	}
}

// terms is the raft term of the one vnode on each node.
func (s *stage) terms() (terms []uint64) {
	for _, n := range s.Nodes() {
		res, err := replicationv1connect.NewVnodeServiceClient(n.Conn()).ListVnodes(s.t.Context(), &replicationv1.ListVnodesRequest{})
		require.NoError(s.t, err)
		terms = append(terms, res.GetVnodes()[0].GetTerm())
	}
	return terms
}

func TestProducersRideThroughTheLossOfPrimaryAndCoordinatorTogether(t *testing.T) {
	for name, down := range map[string]func(*sim.Node){
		"killed": (*sim.Node).Kill, "without power": (*sim.Node).Crash, "paused": (*sim.Node).Pause,
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
				s.coordinateFrom(s.primary)
				s.Load.Start(workload.Mix{Topic: stagedTopic, Producers: 1, PlainProducers: 1, Tailers: 1, Pause: 20 * time.Millisecond})
				time.Sleep(200 * time.Millisecond)
				down(s.primary)
				s.Produce(stagedTopic, 5)
				require.NoError(t, s.Load.Stop())
			})
		})
	}
}

func TestAGracefulStopHandsOverWithoutAFailover(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		s.coordinateFrom(s.primary)
		fences := s.Intercept(sim.Requests(fenceProcedure), pass)
		s.Load.Start(workload.Mix{Topic: stagedTopic, Producers: 1, PlainProducers: 1, Tailers: 1, Pause: 100 * time.Millisecond})
		for _, n := range s.Nodes() {
			time.Sleep(2 * time.Second) // for the segment to move on from a follower that has restarted
			require.NoError(t, n.Stop())
			require.NoError(t, n.Start())
		}
		require.Zero(t, fences.Hits())
	})
}
