package sim_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/node"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/check"
	"github.com/braid/braid/test/sim"
	"github.com/braid/braid/test/workload"
)

func TestAPowerCutEverywhereKeepsAllThatWasAcknowledged(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			sim.Run(t, sim.Config{Nodes: replicas}, func(t *testing.T, c *sim.Cluster) {
				call := func(verb check.Verb) func() {
					return func() { require.NoError(t, c.Load.CallTopic(t.Context(), c.Conn(), "settings", verb)) }
				}
				c.CreateTopic(stagedTopic, 2)
				for _, acknowledge := range []func(){func() { c.Produce(stagedTopic, 50) }, call(check.Create), call(check.Update), call(check.Delete)} {
					acknowledge()
					for _, n := range c.Nodes() {
						n.Crash()
					}
					c.Heal()
					call(check.Describe)()
				}
				c.Verify()
			})
		})
	}
}

func TestAFollowerNeverAcknowledgesWhatIsOnlyInMemory(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		stalled := s.followers[1]
		s.awaitCopy(stalled, 3)
		s.holdShipments(s.followers[0])
		stalled.Disk.Hang()
		shipped := s.Intercept(sim.Requests(replicationv1connect.PeerFollowerServiceReplicateProcedure, stalled), pass)
		answer := s.send()
		<-shipped.Hit()

		s.Net.Reset(s.primary.Name, stalled.Name)
		time.Sleep(time.Second)
		require.Greater(t, shipped.Hits(), 1, "the batch was sent again")
		require.Empty(t, answer)

		s.primary.Crash()
		stalled.Crash()
		stalled.Disk.Resume()
		require.NoError(t, stalled.Start())
		require.EqualValues(t, 3, s.awaitSeal(), "the batch was only in memory")
	})
}

func TestANodeStartsUnaidedAfterTornWrites(t *testing.T) {
	sim.Run(t, sim.Config{SyncLatency: 10 * time.Millisecond}, func(t *testing.T, c *sim.Cluster) {
		c.CreateTopic(stagedTopic, 2)
		c.Load.Start(workload.Mix{Topic: stagedTopic, Producers: 2, Pause: 10 * time.Millisecond})
		c.Load.StartAdmins(1, 10*time.Millisecond)
		for turn := range 9 {
			time.Sleep(150 * time.Millisecond)
			n := c.Nodes()[turn%3]
			n.CrashKeeping(50)
			require.NoError(t, n.Start())
		}
		c.Verify()
	})
}

// verifyNode is `braid cluster verify` on one node. It returns how many copies are damaged.
func verifyNode(t *testing.T, n *sim.Node) (damaged int) {
	t.Helper()
	stream, err := replicationv1connect.NewNodeServiceClient(n.Conn()).Verify(t.Context(), &replicationv1.VerifyRequest{})
	require.NoError(t, err)
	defer stream.Close()
	for {
		progress, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return damaged
		}
		require.NoError(t, err)
		if progress.GetDamagedTopic() != "" {
			damaged++
		}
	}
}

func (s *stage) awaitRepair() {
	s.t.Helper()
	s.Eventually("the damage is found", func(context.Context) error {
		if !strings.Contains(s.Log(), "repairing a damaged copy") {
			return errors.New("no repair is logged")
		}
		return nil
	})
	s.Converge()
}

// sealEverywhere seals the segment, and waits until each replica has it in a file of its own.
func (s *stage) sealEverywhere() {
	s.t.Helper()
	_, err := s.Topics().SplitRange(s.t.Context(), &logv1.SplitRangeRequest{Topic: stagedTopic})
	require.NoError(s.t, err)
	s.Converge()
}

func TestAFlippedBitInASegmentIsRepairedFromPeers(t *testing.T) {
	t.Run("found by a reader", func(t *testing.T) {
		onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
			s.sealEverywhere()
			var damaged *sim.Node
			s.Once(sim.Requests(readProcedure), func(m sim.Message) {
				damaged = s.Node(m.Server)
				damageFirstRecord(t, damaged, sim.SegmentFiles)
			})
			require.Len(t, s.ReadAll(stagedTopic), 3)
			s.awaitRepair()
			require.Zero(t, verifyNode(t, damaged))
		})
	})
	t.Run("found on demand", func(t *testing.T) {
		onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
			s.sealEverywhere()
			damageFirstRecord(t, s.primary, sim.SegmentFiles)
			require.Equal(t, 1, verifyNode(t, s.primary))
			s.awaitRepair()
			require.Zero(t, verifyNode(t, s.primary))
		})
	})
	t.Run("found by the scrub", func(t *testing.T) {
		onStage(t, sim.Config{Tune: func(cfg *node.Config) { cfg.Replication.ScrubPause = 5 * time.Second }}, func(t *testing.T, s *stage) {
			s.sealEverywhere()
			damageFirstRecord(t, s.primary, sim.SegmentFiles)
			s.awaitRepair()
			require.Zero(t, verifyNode(t, s.primary))
		})
	})
}

func TestAFlippedBitInAnIndexHidesNoRecord(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		for range 8 {
			s.Produce(stagedTopic, 500)
		}
		s.sealEverywhere()
		for _, n := range s.Nodes() {
			n.Kill()
			indexes := n.Disk.Files(".index")
			require.Len(t, indexes, 1)
			require.NoError(t, n.Disk.FlipBit(indexes[0], 0.9))
		}
		s.Converge()
		require.Len(t, s.ReadAll(stagedTopic), 4003)
		require.Zero(t, verifyNode(t, s.primary))
	})
}

func TestAFlippedBitInTheJournalIsRepairedFromPeers(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		s.awaitCopy(s.primary, 3)
		s.primary.Crash()
		require.Positive(t, damageFirstRecord(t, s.primary, sim.JournalFiles))
		s.Converge()
		require.True(t, strings.Contains(s.Log(), "is damaged"), "the damage is noticed")
		s.awaitCopy(s.primary, 3)
		require.Zero(t, verifyNode(t, s.primary))
	})
}

func TestANodeThatLostItsRaftStoreOrIdentityRefusesToStart(t *testing.T) {
	damageAll := func(part string) func(*sim.Node) error {
		return func(n *sim.Node) (err error) {
			for _, file := range n.Disk.Files(part) {
				err = errors.Join(err, n.Disk.FlipBit(file, 0.1))
			}
			return err
		}
	}
	for name, damage := range map[string]func(*sim.Node) error{
		"raft store lost":    func(n *sim.Node) error { return n.Disk.Delete(sim.RaftStore) },
		"raft store damaged": damageAll(sim.RaftStore),
		"identity lost":      func(n *sim.Node) error { return n.Disk.Delete(sim.IdentityFile) },
		"identity damaged":   damageAll(sim.IdentityFile),
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
				s.sealEverywhere()
				n := s.primary
				n.Kill()
				copies := n.Disk.Files(sim.SegmentFiles)
				require.NotEmpty(t, copies)
				require.NoError(t, damage(n))

				for range 2 {
					require.ErrorContains(t, n.Start(), "new node")
				}
				require.Equal(t, copies, n.Disk.Files(sim.SegmentFiles))
				s.Produce(stagedTopic, 5)
				n.Wipe()
			})
		})
	}
}

func TestAWipedNodeJoinsAsANewOneAndIsRefilled(t *testing.T) {
	onStage(t, sim.Config{}, func(t *testing.T, s *stage) {
		wiped, oldID := s.followers[1], s.followers[1].ID()
		s.holdShipments(s.followers[0])
		s.write(3)
		s.primary.Kill()
		wiped.Wipe()

		// An "empty" in the old node's name would have the segment sealed short.
		asked := s.Intercept(sim.Requests(fenceProcedure, wiped), pass)
		require.NoError(t, wiped.Start())
		require.NotEqual(t, oldID, wiped.ID())
		time.Sleep(longEnough)
		require.NoError(t, s.primary.Start())
		require.EqualValues(t, 6, s.awaitSeal())
		require.Zero(t, asked.Hits())

		s.Converge()
		s.awaitCopy(wiped, 6)
		require.Contains(t, s.Status().GetVnodes()[0].GetVoters(), wiped.ID())
	})
}
