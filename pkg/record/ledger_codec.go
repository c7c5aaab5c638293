package record

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/braid/braid/pkg/keyspace"
)

var errLedger = errors.New("malformed producer ledger")

// Encode gives the stored form, which is the same for equal ledgers and empty for an empty one.
// It is uvarints: the forgotten segment, then for each producer its id, segment, dropped
// sequence, marks (as bytes), number of receipts, and their sequence, span and digest.
func (l *Ledger) Encode() []byte {
	if len(l.accounts) == 0 && l.forgotten == 0 {
		return nil
	}
	out := appendUvarints(nil, l.forgotten)
	for _, producer := range slices.Sorted(maps.Keys(l.accounts)) {
		a := l.accounts[producer]
		out = appendBytes(appendUvarints(out, producer, a.segment, a.dropped), a.last.Encode())
		out = appendUvarints(out, uint64(len(a.receipts)))
		for _, r := range a.receipts {
			out = appendUvarints(out, r.sequence, r.span.Lo, r.span.Hi, uint64(r.digest))
		}
	}
	return out
}

func appendUvarints(out []byte, values ...uint64) []byte {
	for _, value := range values {
		out = binary.AppendUvarint(out, value)
	}
	return out
}

// DecodeLedger reverses Encode.
func DecodeLedger(data []byte) (*Ledger, error) {
	l := &Ledger{}
	if len(data) == 0 {
		return l, nil
	}
	d := Reader{rest: data}
	l.forgotten = d.uvarint()
	for len(d.rest) > 0 && !d.broken {
		a, known := l.account(d.uvarint())
		a.segment, a.dropped = d.uvarint(), d.uvarint()
		last, err := keyspace.DecodeMarks(d.bytes())
		receipts := d.uvarint()
		if known || err != nil || receipts > LedgerReceipts {
			return nil, errLedger
		}
		a.last = last
		for range receipts {
			a.receipts = append(a.receipts, receipt{d.uvarint(), keyspace.Span{Lo: d.uvarint(), Hi: d.uvarint()}, uint32(d.uvarint())})
		}
		if a.segment == 0 {
			l.open++
		}
	}
	if d.broken {
		return nil, errLedger
	}
	return l, nil
}
