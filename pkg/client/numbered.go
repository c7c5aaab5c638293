package client

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
)

// Number identifies a call of [Producer.ProduceNumbered], whichever process makes it.
type Number struct {
	// Producer is any text that only this writer uses for the topic.
	Producer string
	// Sequence is at least 1, and rises from call to call.
	Sequence uint64
	// Retry says that an earlier call with this number may have been stored. If the topic has
	// since forgotten the producer, the call then fails in doubt and is not stored again.
	Retry bool
}

// ProduceNumbered is Produce for callers that repeat a call themselves, perhaps from another
// process. A repeat with the same number and records is stored once. Other records under that
// number, or a number that a later one has overtaken, are refused.
//
// The records make one batch, so together they may hold up to 16 MiB.
func (p *Producer) ProduceNumbered(ctx context.Context, number Number, records ...Record) error {
	if number.Producer == "" || number.Sequence == 0 {
		return invalid(errors.New("a numbered call needs a producer id, and a sequence of at least 1"))
	}
	if err := validate(records); err != nil || len(records) == 0 {
		return err
	}
	id := keyspace.HashString(number.Producer)
	origin := record.Origin{Producer: id, Sequence: number.Sequence, Span: keyspace.All(), Anchor: id, Digest: digest(records)}
	var (
		builder record.Builder
		b       = new(batch)
		places  = make([]place, len(records))
	)
	for i := range records {
		if builder.Add(&records[i]); builder.Size() > record.MaxBatchBytes {
			return invalid(fmt.Errorf("call is %w: with a producer id it may hold %d bytes (16 MiB); send fewer records at a time",
				record.ErrTooLarge, record.MaxBatchBytes))
		}
		places[i] = place{b, origin.Hash(records[i].Key)}
	}
	b.data = builder.Finish(origin)
	b.hash, b.bytes = places[0].hash, len(b.data)
	b.adopt(ctx)
	if number.Retry {
		b.doubts, b.firstSegment = 1, 1
	}
	if err := p.lockWithRoom(ctx); err != nil {
		return err
	}
	// The batch has a lane to itself, so it is neither linked to others nor failed with them.
	l := &lane{producer: p, span: keyspace.All()}
	l.push(b)
	p.charge(b.bytes)
	l.advance()
	p.unlock()
	return await(ctx, places)
}

// digest tells one call's records from another's. Ranges store it, so it must never change.
func digest(records []Record) uint32 {
	sum := xxhash.New()
	for _, r := range records {
		digestBytes(sum, r.Key)
		digestBytes(sum, r.Value)
		if !r.Timestamp.IsZero() {
			digestNumber(sum, uint64(r.Timestamp.UnixNano()))
		}
		digestNumber(sum, uint64(len(r.Headers)))
		for _, h := range r.Headers {
			digestBytes(sum, []byte(h.Name))
			digestBytes(sum, h.Value)
		}
	}
	return uint32(sum.Sum64())
}

func digestBytes(sum *xxhash.Digest, field []byte) {
	digestNumber(sum, uint64(len(field)))
	_, _ = sum.Write(field) // it cannot fail
}

func digestNumber(sum *xxhash.Digest, n uint64) {
	var encoded [8]byte
	binary.LittleEndian.PutUint64(encoded[:], n)
	_, _ = sum.Write(encoded[:]) // it cannot fail
}
