package record_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
)

func chained(producer, sequence, predecessor uint64, span keyspace.Span) record.Batch {
	batch := build(record.Origin{Producer: producer, Sequence: sequence, Span: span, Chained: true}, record.Record{})
	batch.Link(predecessor)
	return batch
}

func loose(sequence uint64, digest uint32) record.Batch {
	return build(record.Origin{Producer: 1, Sequence: sequence, Span: keyspace.All(), Digest: digest}, record.Record{})
}

// sealed is the ledger as the next segment inherits it.
func sealed(t *testing.T, ledger *record.Ledger, segment uint64) *record.Ledger {
	t.Helper()
	ledger.Seal(segment)
	next, err := record.DecodeLedger(ledger.Encode())
	require.NoError(t, err)
	require.Equal(t, ledger.Encode(), next.Encode())
	require.False(t, next.Full())
	return next
}

func TestAChainIsStoredOnceAndWithoutGaps(t *testing.T) {
	ledger, all := &record.Ledger{}, keyspace.All()
	require.Equal(t, record.Gap, ledger.Judge(chained(1, 5, 2, all), 0))
	require.Equal(t, record.New, ledger.Judge(chained(1, 2, 0, all), 0))
	ledger.Observe(chained(1, 2, 0, all))
	ledger = sealed(t, ledger, 1)
	require.Equal(t, record.Duplicate, ledger.Judge(chained(1, 2, 0, all), 1))
	require.Equal(t, record.New, ledger.Judge(chained(1, 5, 2, all), 1))
	require.Equal(t, record.New, ledger.Judge(chained(2, 2, 0, all), 1))
}

func TestSequencesPassThroughASplitAndAMerge(t *testing.T) {
	all := keyspace.All()
	lowSpan, highSpan := all.Halves()
	parent := &record.Ledger{}
	parent.Observe(chained(1, 1, 0, all))
	low, high := sealed(t, parent, 1), parent.Clone()
	low.Clip(lowSpan)
	high.Clip(highSpan)
	require.Equal(t, record.Duplicate, high.Judge(chained(1, 1, 0, highSpan), 1))

	low.Observe(chained(1, 2, 1, lowSpan))
	merged := sealed(t, low, 2)
	merged.Absorb(high)
	require.Equal(t, record.Mixed, merged.Judge(chained(1, 2, 0, all), 2))
	require.Equal(t, record.Duplicate, merged.Judge(chained(1, 2, 0, lowSpan), 2))
	require.Equal(t, record.New, merged.Judge(chained(1, 2, 0, highSpan), 2))
}

func TestAnUnchainedBatchIsADuplicateOnlyIfItWasStored(t *testing.T) {
	ledger := &record.Ledger{}
	ledger.Observe(loose(5, 50))
	ledger = sealed(t, ledger, 1)
	require.Equal(t, record.Duplicate, ledger.Judge(loose(5, 50), 0))
	require.Equal(t, record.Reused, ledger.Judge(loose(5, 51), 0))
	require.Equal(t, record.OutOfOrder, ledger.Judge(loose(4, 40), 0))
	for sequence := range uint64(record.LedgerReceipts) {
		ledger.Observe(loose(6+sequence, 0))
	}
	require.Equal(t, record.Forgotten, ledger.Judge(loose(5, 50), 0))
}

func TestARetryOutsideTheWindowIsInDoubt(t *testing.T) {
	ledger, all := &record.Ledger{}, keyspace.All()
	producer := uint64(0)
	for segment := uint64(1); segment <= 3; segment++ {
		for range record.SegmentProducers {
			producer++
			ledger.Observe(chained(producer, 1, 0, all))
		}
		require.True(t, ledger.Full())
		ledger = sealed(t, ledger, segment)
	}
	require.Equal(t, record.Forgotten, ledger.Judge(chained(1, 1, 0, all), 1))
	require.Equal(t, record.Duplicate, ledger.Judge(chained(producer, 1, 0, all), 3))
	require.Equal(t, record.New, ledger.Judge(chained(producer+1, 1, 0, all), 3), "a retry since the forgetting")
	require.Equal(t, record.New, ledger.Judge(chained(1, 2, 0, all), 0), "a first attempt")
}

func TestALedgerStaysSmallHoweverFinelySpansAreCut(t *testing.T) {
	ledger, sequence := &record.Ledger{}, uint64(0)
	for segment := uint64(1); segment <= 20; segment++ {
		for !ledger.Full() {
			sequence++
			hash := keyspace.HashString(fmt.Sprint(sequence))
			ledger.Observe(chained(sequence/50, sequence, 0, keyspace.Span{Lo: hash, Hi: hash}))
		}
		ledger = sealed(t, ledger, segment)
		require.Less(t, len(ledger.Encode()), 1<<20)
	}
}
