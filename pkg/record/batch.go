package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/braid/braid/pkg/keyspace"
)

// HeaderSize is the size of a batch's header.
const HeaderSize = 88

const (
	atHeaderSum   = 0
	atBodySum     = 4
	atSize        = 8
	atCount       = 12
	atOffset      = 16
	atTime        = 24
	atProducer    = 32
	atSequence    = 40
	atPredecessor = 48
	atLo          = 56
	atHi          = 64
	atAnchor      = 72
	atDigest      = 80
	atVersion     = 84
	atFlags       = 85

	version     = 1
	flagChained = 1
	flagZstd    = 2
)

// Errors of bytes that should hold a batch.
var (
	ErrShort    = errors.New("batch is cut short")
	ErrChecksum = errors.New("batch fails its checksum")
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum is the CRC-32C that batches use.
func Checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// Origin says who sent a batch, and is what makes a retry recognisable.
type Origin struct {
	Producer uint64
	// Sequence is at least 1, and rises from batch to batch wherever their spans overlap.
	Sequence uint64
	// Span holds the hash of every record.
	Span keyspace.Span
	// Anchor is the hash of the records that have no key.
	Anchor uint64
	// Chained promises that the producer names each batch's predecessor and never skips a
	// batch, so that a stored sequence vouches for all lower ones.
	Chained bool
	// Digest tells a retry from another batch under the same sequence, if not Chained.
	Digest uint32
}

// Hash is where a record with this key lies in the key space.
func (o *Origin) Hash(key []byte) uint64 {
	if len(key) == 0 {
		return o.Anchor
	}
	return keyspace.Hash(key)
}

// Batch is one encoded batch. Its accessors need only the header.
type Batch []byte

// Size is the length of the whole batch, as the header states it.
func (b Batch) Size() int { return int(le.Uint32(b[atSize:])) }

// Count is the number of records.
func (b Batch) Count() int { return int(le.Uint32(b[atCount:])) }

// Offset is the offset of the first record.
func (b Batch) Offset() uint64 { return le.Uint64(b[atOffset:]) }

// End is the offset after the last record.
func (b Batch) End() uint64 { return b.Offset() + uint64(b.Count()) }

// Time is when the primary appended the batch, in Unix nanoseconds. It never falls within a range.
func (b Batch) Time() int64 { return int64(le.Uint64(b[atTime:])) }

// Predecessor is the sequence that must be stored before this batch, or 0.
func (b Batch) Predecessor() uint64 { return le.Uint64(b[atPredecessor:]) }

// Compressed reports whether the body is a zstd frame.
func (b Batch) Compressed() bool { return b[atFlags]&flagZstd != 0 }

// Origin is who sent the batch.
func (b Batch) Origin() Origin {
	return Origin{
		Producer: le.Uint64(b[atProducer:]),
		Sequence: le.Uint64(b[atSequence:]),
		Span:     keyspace.Span{Lo: le.Uint64(b[atLo:]), Hi: le.Uint64(b[atHi:])},
		Anchor:   le.Uint64(b[atAnchor:]),
		Chained:  b[atFlags]&flagChained != 0,
		Digest:   le.Uint32(b[atDigest:]),
	}
}

// Link sets the predecessor. A producer does so each time it sends the batch.
func (b Batch) Link(predecessor uint64) {
	le.PutUint64(b[atPredecessor:], predecessor)
	b.sumHeader()
}

// Stamp gives the batch its place in a range.
func (b Batch) Stamp(offset uint64, unixNanos int64) {
	le.PutUint64(b[atOffset:], offset)
	le.PutUint64(b[atTime:], uint64(unixNanos))
	b.sumHeader()
}

func (b Batch) sumHeader() { le.PutUint32(b[atHeaderSum:], Checksum(b[atBodySum:HeaderSize])) }

// CheckHeader verifies the header, which is all that b needs to hold.
func (b Batch) CheckHeader() error {
	switch {
	case len(b) < HeaderSize:
		return ErrShort
	case le.Uint32(b[atHeaderSum:]) != Checksum(b[atBodySum:HeaderSize]):
		return ErrChecksum
	case b[atVersion] != version || b[atFlags]&^(flagChained|flagZstd) != 0:
		return fmt.Errorf("%w: unknown format %d with flags %#x", ErrMalformed, b[atVersion], b[atFlags])
	case b.Size() > MaxBatchBytes:
		return fmt.Errorf("batch is %w: it has %d bytes and the limit is %d", ErrTooLarge, b.Size(), MaxBatchBytes)
	case b.Size() <= HeaderSize || b.Count() == 0:
		return fmt.Errorf("%w: no records", ErrMalformed)
	}
	return nil
}

// Check verifies both checksums, without looking at the records.
func (b Batch) Check() error {
	if err := b.CheckHeader(); err != nil {
		return err
	}
	if len(b) != b.Size() {
		return ErrShort
	}
	if le.Uint32(b[atBodySum:]) != Checksum(b[HeaderSize:]) {
		return ErrChecksum
	}
	return nil
}

// Validate is Check, and also proves that every record can be read, is within the limits
// and lies in the batch's span. The primary does this once, so that nobody else has to.
func (b Batch) Validate() error {
	if err := b.Check(); err != nil {
		return err
	}
	origin := b.Origin()
	if origin.Sequence <= b.Predecessor() || origin.Span.Lo > origin.Span.Hi {
		return fmt.Errorf("%w: sequence %d after %d, over keys %s", ErrMalformed, origin.Sequence, b.Predecessor(), origin.Span)
	}
	records, err := b.Records()
	if err != nil {
		return err
	}
	narrow := origin.Span != keyspace.All()
	for r := new(Record); records.Next(r); {
		if err := r.Validate(); err != nil {
			return err
		}
		if narrow && !origin.Span.Contains(origin.Hash(r.Key)) {
			return fmt.Errorf("%w: a key lies outside the span %s", ErrMalformed, origin.Span)
		}
	}
	return records.Err()
}

// Records starts reading the batch's records. Only a compressed batch allocates.
func (b Batch) Records() (Reader, error) {
	body := []byte(b[HeaderSize:])
	if b.Compressed() {
		var err error
		if body, err = inflate(body); err != nil {
			return Reader{}, err
		}
	}
	return Reader{rest: body, left: b.Count()}, nil
}

// Split takes the first batch off data, having verified its header but not its body.
// It returns ErrShort if data ends within the batch.
func Split(data []byte) (first Batch, rest []byte, err error) {
	if err := Batch(data).CheckHeader(); err != nil {
		return nil, data, err
	}
	size := Batch(data).Size()
	if size > len(data) {
		return nil, data, ErrShort
	}
	return Batch(data[:size:size]), data[size:], nil
}

// Batches yields the batches of data, which must have been checked before.
func Batches(data []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for len(data) > 0 {
			size := Batch(data).Size()
			if !yield(Batch(data[:size:size])) {
				return
			}
			data = data[size:]
		}
	}
}

// CheckRun verifies that data is whole batches with good checksums that continue at offset,
// and returns the offset after them.
func CheckRun(data []byte, offset uint64) (end uint64, err error) {
	for len(data) > 0 {
		var b Batch
		if b, data, err = Split(data); err != nil {
			return offset, err
		}
		if err := b.Check(); err != nil {
			return offset, err
		}
		if b.Offset() != offset {
			return offset, fmt.Errorf("%w: it begins at offset %d, not %d", ErrMalformed, b.Offset(), offset)
		}
		offset = b.End()
	}
	return offset, nil
}
