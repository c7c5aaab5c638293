package metadata

import (
	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
)

// maxDepth is how often a span may be halved. It bounds the size of a cursor's steps.
const maxDepth = 32

// CanSplit tells why a range may not be split.
func (t *Topic) CanSplit(id uint64) error {
	r, err := t.activeRange(id)
	switch limit := t.Settings().GetMaxRanges(); {
	case err != nil:
		return err
	case t.Info.GetRanges() >= limit:
		return connect.Errorf(connect.CodeFailedPrecondition,
			"topic %q has its most ranges, %d; allow more with `braid topic update %s --max-ranges N`", t.Name(), limit, t.Name())
	case r.Span().Depth() >= maxDepth:
		return connect.Errorf(connect.CodeFailedPrecondition, "range %d is too narrow to split; choose another", id)
	}
	return nil
}

// CanMerge returns the range that would merge with the given one, or why none may.
func (t *Topic) CanMerge(id uint64) (Range, error) {
	r, err := t.activeRange(id)
	if err != nil {
		return Range{}, err
	}
	if limit := t.Settings().GetMinRanges(); t.Info.GetRanges() <= limit {
		return Range{}, connect.Errorf(connect.CodeFailedPrecondition,
			"topic %q has its fewest ranges, %d; `braid topic update %s --ranges N` changes that, down to 1", t.Name(), limit, t.Name())
	}
	buddy, ok := t.Buddy(r)
	if !ok {
		return Range{}, connect.Errorf(connect.CodeFailedPrecondition, "the buddy of range %d is itself split; merge its parts first", id)
	}
	return buddy, nil
}

func (t *Topic) activeRange(id uint64) (Range, error) {
	r, ok := t.Range(id)
	if !ok || r.GetClosed() {
		return r, fault.New(logv1.Reason_REASON_RANGE_CLOSED,
			"topic %q has no range %d that takes writes; see `braid topic describe %s`", t.Name(), id, t.Name())
	}
	return r, nil
}

func (d *draft) split(id uint64) error {
	if err := d.CanSplit(id); err != nil {
		return err
	}
	parent, _ := d.Range(id)
	low, high := parent.Span().Halves()
	return d.succeed([]uint64{id}, 0, low, high)
}

func (d *draft) merge(id uint64) error {
	buddy, err := d.CanMerge(id)
	if err != nil {
		return err
	}
	return d.succeed([]uint64{min(id, buddy.GetId()), max(id, buddy.GetId())}, 0, buddy.Span().Union(buddy.Span().Buddy()))
}

// succeed closes the parents and adds a child for each span. A child begins skip offsets after
// its parents' highest end, and inherits their latest time and their producers' sequences.
func (d *draft) succeed(parents []uint64, skip uint64, spans ...keyspace.Span) error {
	var (
		start    uint64
		lastTime int64
		ledger   record.Ledger
	)
	for _, id := range parents {
		i, _ := d.rangeIndex(id)
		parent := d.editRange(i)
		if parent.Unsealed() != nil {
			return stale("range %d has an unsealed segment", id)
		}
		theirs, err := record.DecodeLedger(parent.Ledger)
		if err != nil {
			return err
		}
		ledger.Absorb(theirs)
		start, lastTime = max(start, parent.GetEnd()+skip), max(lastTime, parent.LastTime)
		parent.Closed, parent.Ledger = true, nil
	}
	ledger.Trim()
	for _, span := range spans {
		inherited := ledger.Clone()
		inherited.Clip(span)
		d.addRange(span, Range{
			Range:  &logv1.Range{Start: start, End: start, Parents: parents},
			Ledger: inherited.Encode(), LastTime: lastTime,
		})
	}
	return nil
}

func (d *draft) addRange(span keyspace.Span, r Range) {
	if r.Range == nil {
		r.Range = &logv1.Range{}
	}
	d.lastRange++
	r.Id, r.Lo, r.Hi = d.lastRange, span.Lo, span.Hi
	d.Ranges = append(d.Ranges, r)
}
