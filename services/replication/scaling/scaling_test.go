package scaling_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/services/replication/scaling"
)

var (
	config = scaling.Config{SplitBytesPerSecond: 100, SplitAfter: 5 * time.Second, MergeAfter: time.Minute}
	spread = []uint64{1, 2, 3, 4}
)

// ranges tiles the space with ranges 1, 2, ... at the given rates.
func ranges(samples []uint64, rates ...float64) (out []scaling.Range) {
	for i, span := range keyspace.Tile(len(rates)) {
		out = append(out, scaling.Range{ID: uint64(i + 1), Span: span, BytesPerSecond: rates[i], Samples: samples})
	}
	return out
}

func at(second int) time.Time { return time.Unix(int64(1000+second), 0) }

func TestOnlySustainedLoadSplits(t *testing.T) {
	var s scaling.Scaler
	require.Zero(t, s.Decide(config, at(0), ranges(spread, 200, 200), 1, 64))
	require.Zero(t, s.Decide(config, at(3), ranges(spread, 200, 50), 1, 64))
	require.Equal(t, scaling.Plan{Split: []uint64{1}}, s.Decide(config, at(5), ranges(spread, 200, 200), 1, 64))
}

func TestOneHotKeyDoesNotSplit(t *testing.T) {
	var s scaling.Scaler
	for second := range 20 {
		require.Zero(t, s.Decide(config, at(second), ranges([]uint64{9, 9, 9, 4}, 1000), 1, 64))
	}
}

func TestBuddiesMergeOnlyWellBelowTheRateThatSplits(t *testing.T) {
	var s scaling.Scaler
	require.Zero(t, s.Decide(config, at(0), ranges(nil, 20, 20, 10, 10), 1, 64))
	require.Zero(t, s.Decide(config, at(59), ranges(nil, 20, 20, 10, 10), 1, 64))
	require.Equal(t, scaling.Plan{Merge: []uint64{3}}, s.Decide(config, at(60), ranges(nil, 20, 20, 10, 10), 1, 64))
}

func TestEqualBoundsPinATopic(t *testing.T) {
	var s scaling.Scaler
	for second := range 100 {
		require.Zero(t, s.Decide(config, at(second), ranges(spread, 0, 0, 900, 900), 4, 4))
	}
}

func TestNewBoundsAreMetAtOnceAndNotOvershot(t *testing.T) {
	require.Equal(t, scaling.Plan{Split: []uint64{3}}, new(scaling.Scaler).Decide(config, at(0), ranges(nil, 0, 0, 0), 4, 64))
	require.Equal(t, scaling.Plan{Merge: []uint64{3}}, new(scaling.Scaler).Decide(config, at(0), ranges(nil, 90, 90, 90, 90), 1, 3))
}
