package quorum_test

import (
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/quorum"
)

func TestQuorumIsAStrictMajority(t *testing.T) {
	for replicas, want := range map[int][2]int{1: {1, 1}, 2: {2, 1}, 3: {2, 2}, 4: {3, 2}, 5: {3, 3}} {
		require.Equal(t, want, [2]int{quorum.Size(replicas), quorum.Answers(replicas)}, "%d replicas", replicas)
	}
}

func TestEverySealMeetsEveryAcknowledgement(t *testing.T) {
	const committed = 7
	for n := 1; n <= 7; n++ {
		for holders := range uint(1) << n {
			if bits.OnesCount(holders) < quorum.Size(n) {
				continue
			}
			for answering := range uint(1) << n {
				var ends []uint64
				for i := range n {
					if answering>>i&1 == 1 {
						ends = append(ends, uint64(holders>>i&1)*committed)
					}
				}
				if end, ok := quorum.SealEnd(n, ends); ok && end != committed {
					t.Fatalf("holders %b, answering %b: sealed at %d", holders, answering, end)
				}
			}
		}
	}
}

func TestCommitEqualsANaiveCountAndNeverFalls(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		replicas := []string{"a", "b", "c", "d", "e", "f", "g", "h", "i"}[:1+random.IntN(9)]
		tracker, err := quorum.NewTracker(replicas)
		require.NoError(t, err)
		ends, before := map[string]uint64{}, uint64(0)
		for range 40 {
			replica, end := replicas[random.IntN(len(replicas))], random.Uint64N(30)
			require.NoError(t, tracker.Ack(replica, end))
			ends[replica] = max(ends[replica], end)

			var naive uint64
			for offset := range uint64(30) {
				holders := 0
				for _, end := range ends {
					if offset < end {
						holders++
					}
				}
				if 2*holders > len(replicas) {
					naive = offset + 1
				}
				if tracker.Committed(offset) != (2*holders > len(replicas)) {
					t.Fatalf("seed %d: offset %d has %d of %d holders", seed, offset, holders, len(replicas))
				}
			}
			require.Equal(t, naive, tracker.Commit(), "seed %d", seed)
			require.GreaterOrEqual(t, naive, before, "seed %d", seed)
			before = naive
		}
	}
}

func TestTrackerCountsEachReplicaOnceAndNoStranger(t *testing.T) {
	_, err := quorum.NewTracker(nil)
	require.ErrorIs(t, err, quorum.ErrNoReplicas)

	tracker, err := quorum.NewTracker([]string{"b", "a", "b", "b"})
	require.NoError(t, err)
	require.Equal(t, "b", tracker.Primary())
	require.Equal(t, 2, tracker.Quorum())
	require.NoError(t, tracker.Ack("b", 5))
	require.ErrorIs(t, tracker.Ack("z", 5), quorum.ErrUnknownReplica)
	require.Zero(t, tracker.Commit())
}
