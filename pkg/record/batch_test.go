package record_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
)

var origin = record.Origin{Producer: 7, Sequence: 3, Span: keyspace.All(), Anchor: 99, Chained: true}

func samples() []record.Record {
	records := []record.Record{
		{},
		{Value: []byte{0, 0xff, '\n'}},
		{Key: []byte("k"), Timestamp: time.Unix(0, 0)},
		{Timestamp: time.Unix(-5, 1), Headers: []record.Header{{Name: "a", Value: []byte("1")}, {Name: "a"}}},
	}
	for i := range 40 {
		records = append(records, record.Record{Key: fmt.Append(nil, "key-", i), Value: bytes.Repeat([]byte{'x'}, 10*i+1)})
	}
	return records
}

func build(origin record.Origin, records ...record.Record) record.Batch {
	var builder record.Builder
	for i := range records {
		builder.Add(&records[i])
	}
	return builder.Finish(origin)
}

func read(t *testing.T, batch record.Batch) (records []record.Record) {
	t.Helper()
	require.NoError(t, batch.Validate())
	reader, err := batch.Records()
	require.NoError(t, err)
	for r := (record.Record{}); reader.Next(&r); {
		records = append(records, r)
	}
	require.NoError(t, reader.Err())
	return records
}

// withBody is a batch with good checksums around any body.
func withBody(header record.Batch, body []byte) record.Batch {
	batch := append(slices.Clone(header[:record.HeaderSize]), body...)
	binary.LittleEndian.PutUint32(batch[4:], record.Checksum(body))
	binary.LittleEndian.PutUint32(batch[8:], uint32(len(batch)))
	batch.Link(0)
	return batch
}

func TestRecordsSurviveStampingAndCompression(t *testing.T) {
	plain := build(origin, samples()...)
	small := plain.Compress()
	require.Less(t, len(small), len(plain)/4)
	for _, batch := range []record.Batch{plain, small} {
		batch.Link(2)
		batch.Stamp(100, 55)
		require.Equal(t, samples(), read(t, batch))
		require.Equal(t, origin, batch.Origin())
		require.Equal(t, []uint64{2, 100, 144, 55}, []uint64{batch.Predecessor(), batch.Offset(), batch.End(), uint64(batch.Time())})
	}
}

func TestEveryFlippedBitAndEveryTruncationIsNoticed(t *testing.T) {
	batch := build(origin, samples()[:6]...)
	for i := range 8 * len(batch) {
		damaged := slices.Clone(batch)
		damaged[i/8] ^= 1 << (i % 8)
		require.ErrorIs(t, damaged.Check(), record.ErrChecksum, "bit %d", i)
	}
	for size := 1; size < len(batch); size++ {
		_, err := record.CheckRun(batch[:size], 0)
		require.ErrorIs(t, err, record.ErrShort, "%d bytes", size)
	}
}

func TestARunMustContinueAtItsOffset(t *testing.T) {
	first, second := build(origin, samples()[:2]...), build(origin, samples()[:3]...)
	first.Stamp(10, 1)
	second.Stamp(12, 1)
	end, err := record.CheckRun(slices.Concat(first, second), 10)
	require.NoError(t, err)
	require.EqualValues(t, 15, end)
	_, err = record.CheckRun(slices.Concat(second, first), 12)
	require.ErrorIs(t, err, record.ErrMalformed)
}

func TestCutKeepsTheSequenceAndEveryRecordOnce(t *testing.T) {
	low, high := keyspace.All().Halves()
	for _, whole := range []record.Batch{build(origin, samples()...), build(origin, samples()...).Compress()} {
		for _, span := range []keyspace.Span{low, high} {
			part, err := whole.Cut(span)
			require.NoError(t, err)
			want := slices.DeleteFunc(samples(), func(r record.Record) bool { return !span.Contains(origin.Hash(r.Key)) })
			require.Equal(t, want, read(t, part))
			require.Equal(t, origin.Sequence, part.Origin().Sequence)
			require.Equal(t, whole.Compressed(), part.Compressed())
		}
	}
	none, err := build(origin, record.Record{}).Cut(high)
	require.NoError(t, err)
	require.Nil(t, none)
}

func TestValidateRefusesWhatConsumersCouldNotRead(t *testing.T) {
	one := build(origin, record.Record{Value: []byte("v")})
	outside := origin
	_, outside.Span = keyspace.All().Halves()
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	bomb := encoder.EncodeAll(make([]byte, 2*record.MaxBatchBytes), nil)

	for name, c := range map[string]struct {
		batch record.Batch
		want  error
	}{
		"a body with bytes left over":  {withBody(one, append(slices.Clone(one[record.HeaderSize:]), 0)), record.ErrMalformed},
		"a length past the body":       {withBody(one, []byte{0, 200, 1, 0}), record.ErrMalformed},
		"a key outside the span":       {build(outside, record.Record{}), record.ErrMalformed},
		"an oversized record":          {build(origin, record.Record{Value: make([]byte, record.MaxRecordBytes+1)}), record.ErrTooLarge},
		"a frame that inflates hugely": {withBody(build(origin, samples()...).Compress(), bomb), record.ErrTooLarge},
	} {
		require.ErrorIs(t, c.batch.Validate(), c.want, name)
	}
	require.ErrorContains(t, (&record.Record{Timestamp: time.Date(2500, 1, 1, 0, 0, 0, 0, time.UTC)}).Validate(), "2500")
}

func FuzzBatch(f *testing.F) {
	plain := build(origin, samples()[:6]...)
	small := build(origin, samples()...).Compress()
	f.Add([]byte(plain[record.HeaderSize:]), false)
	f.Add([]byte(small[record.HeaderSize:]), true)
	f.Fuzz(func(t *testing.T, data []byte, compressed bool) {
		if first, rest, err := record.Split(data); err == nil {
			require.Len(t, data, len(first)+len(rest))
		}
		batch := withBody(map[bool]record.Batch{false: plain, true: small}[compressed], data)
		if batch.Validate() == nil {
			require.Len(t, read(t, batch), batch.Count())
		}
	})
}
