package record

import (
	"cmp"
	"maps"
	"slices"

	"github.com/braid/braid/pkg/keyspace"
)

// The deduplication window.
const (
	// LedgerProducers is how many producers a range remembers from its sealed segments.
	LedgerProducers = 2048
	// SegmentProducers is how many producers may write to a segment before it rolls. Being
	// below LedgerProducers, it keeps a seal from forgetting anyone who has just written.
	SegmentProducers = LedgerProducers / 2
	// ledgerSteps bounds the remembered marks in the same way, however finely producers cut their spans.
	ledgerSteps  = 32 * LedgerProducers
	segmentSteps = ledgerSteps / 8
	// LedgerReceipts is how many batches a range remembers of a producer that does not chain them.
	LedgerReceipts = 16
)

// Verdict is what a range should do with a batch.
type Verdict int

// The verdicts.
const (
	// New batches are stored.
	New Verdict = iota
	// Duplicate batches are acknowledged once the original has committed.
	Duplicate
	// Gap means that the predecessor is not stored.
	Gap
	// Mixed means that parts of the span need different verdicts: each half must come alone.
	Mixed
	// OutOfOrder means that a later sequence is stored and this one is not.
	OutOfOrder
	// Reused means that another batch is stored under this sequence.
	Reused
	// Forgotten means that the range can no longer tell whether it stored the batch.
	Forgotten
)

// Ledger holds the sequences that producers have stored in a range. The zero value is empty.
// It is not safe for concurrent use.
type Ledger struct {
	accounts map[uint64]*account
	// forgotten is the latest segment that any dropped producer had written to.
	forgotten uint64
	open      int // accounts whose segment is 0
	grown     int // steps that Observe has added since the last seal
}

type account struct {
	last     keyspace.Marks
	segment  uint64    // the latest segment written to; 0 for the one not yet sealed
	receipts []receipt // by rising sequence; none for a chained producer
	dropped  uint64    // the highest sequence whose receipt is gone
}

type receipt struct {
	sequence uint64
	span     keyspace.Span
	digest   uint32
}

// Judge decides on a batch. If an earlier attempt may have been stored, firstSegment is the
// segment that the first one was sent to; otherwise it is 0.
func (l *Ledger) Judge(b Batch, firstSegment uint64) Verdict {
	origin := b.Origin()
	a := l.accounts[origin.Producer]
	if a == nil {
		a = &account{}
	}
	lowest, highest := a.last.Bounds(origin.Span)
	switch {
	case origin.Sequence > highest && lowest == 0 && firstSegment != 0 && firstSegment <= l.forgotten:
		return Forgotten
	case origin.Sequence > highest && b.Predecessor() > lowest:
		return Gap
	case origin.Sequence > highest:
		return New
	case origin.Sequence > lowest:
		return Mixed
	case origin.Chained:
		return Duplicate
	}
	for _, r := range a.receipts {
		switch {
		case r.sequence != origin.Sequence || !r.span.Overlaps(origin.Span):
		case r.digest != origin.Digest:
			return Reused
		case r.span.Covers(origin.Span):
			return Duplicate
		default:
			return Mixed
		}
	}
	if origin.Sequence <= a.dropped || l.forgotten != 0 {
		return Forgotten
	}
	return OutOfOrder
}

// Observe notes a batch as stored in the segment that is not yet sealed. It needs only the header.
func (l *Ledger) Observe(b Batch) {
	origin := b.Origin()
	a, known := l.account(origin.Producer)
	if !known || a.segment != 0 {
		a.segment = 0
		l.open++
	}
	raised := a.last.Raise(origin.Span, origin.Sequence)
	a.last, l.grown = raised, l.grown+raised.Steps()-a.last.Steps()
	if !origin.Chained {
		a.keep(receipt{origin.Sequence, origin.Span, origin.Digest})
	}
}

// Full reports whether the segment that is not yet sealed must roll, for the ledger to stay bounded.
func (l *Ledger) Full() bool { return l.open >= SegmentProducers || l.grown >= segmentSteps }

// Clone makes an independent copy.
func (l *Ledger) Clone() *Ledger {
	clone := &Ledger{}
	clone.Absorb(l)
	return clone
}

// Absorb adds what other knows: the batches of a segment, or the ledger of a buddy range.
func (l *Ledger) Absorb(other *Ledger) {
	l.forgotten = max(l.forgotten, other.forgotten)
	for producer, theirs := range other.accounts {
		a, known := l.account(producer)
		switch wasOpen := known && a.segment == 0; {
		case wasOpen:
		case theirs.segment == 0:
			a.segment = 0
			l.open++
		default:
			a.segment = max(a.segment, theirs.segment)
		}
		a.last, a.dropped = a.last.Join(theirs.last), max(a.dropped, theirs.dropped)
		a.keep(theirs.receipts...)
	}
}

// Seal credits the open segment's producers to its number, and trims the ledger.
func (l *Ledger) Seal(segment uint64) {
	for _, a := range l.accounts {
		a.segment = cmp.Or(a.segment, segment)
	}
	l.open, l.grown = 0, 0
	l.Trim()
}

// Trim forgets the producers that have been silent longest, until the ledger is within its bounds.
// No producer may be open.
func (l *Ledger) Trim() {
	steps := 0
	for _, a := range l.accounts {
		steps += a.last.Steps()
	}
	oldestFirst := slices.SortedFunc(maps.Keys(l.accounts), func(a, b uint64) int {
		return cmp.Or(cmp.Compare(l.accounts[a].segment, l.accounts[b].segment), cmp.Compare(a, b))
	})
	for _, producer := range oldestFirst {
		if len(l.accounts) <= LedgerProducers && steps <= ledgerSteps {
			return
		}
		steps -= l.accounts[producer].last.Steps()
		l.forgotten = max(l.forgotten, l.accounts[producer].segment)
		delete(l.accounts, producer)
	}
}

// Clip drops what does not concern span, as when a range passes its ledger to a half of it.
// No producer may be open.
func (l *Ledger) Clip(span keyspace.Span) {
	for producer, a := range l.accounts {
		a.last = a.last.Clip(span)
		a.receipts = slices.DeleteFunc(a.receipts, func(r receipt) bool { return !r.span.Overlaps(span) })
		if a.last.IsZero() {
			delete(l.accounts, producer)
		}
	}
}

func (l *Ledger) account(producer uint64) (a *account, known bool) {
	if a, known = l.accounts[producer]; !known {
		if l.accounts == nil {
			l.accounts = map[uint64]*account{}
		}
		a = &account{}
		l.accounts[producer] = a
	}
	return a, known
}

func (a *account) keep(receipts ...receipt) {
	a.receipts = append(a.receipts, receipts...)
	slices.SortFunc(a.receipts, func(x, y receipt) int {
		return cmp.Or(cmp.Compare(x.sequence, y.sequence), cmp.Compare(x.span.Lo, y.span.Lo), cmp.Compare(x.span.Hi, y.span.Hi))
	})
	a.receipts = slices.Compact(a.receipts)
	if excess := len(a.receipts) - LedgerReceipts; excess > 0 {
		a.dropped = max(a.dropped, a.receipts[excess-1].sequence)
		a.receipts = slices.Delete(a.receipts, 0, excess)
	}
}
