// Package quorum decides what is committed in a segment, and where a segment may be sealed.
// The two rules stand together because they must move together: every set of answers that
// allows a seal has to meet every set of replicas that allowed an acknowledgement.
// It is pure: no clock, goroutine or I/O.
package quorum

import (
	"errors"
	"slices"
)

// Size is how many of a segment's replicas must have synced a record to commit it.
func Size(replicas int) int { return replicas/2 + 1 }

// Answers is how many fenced replicas must tell their end before the highest of those ends
// is sure to include every committed record.
func Answers(replicas int) int { return replicas - Size(replicas) + 1 }

// SealEnd is where a segment may be sealed, given the ends that its fenced replicas have
// told so far. It reports false while they are too few.
func SealEnd(replicas int, ends []uint64) (uint64, bool) {
	if len(ends) < Answers(replicas) {
		return 0, false
	}
	return slices.Max(ends), true
}

// Errors of a Tracker.
var (
	ErrNoReplicas     = errors.New("a segment needs at least one replica")
	ErrUnknownReplica = errors.New("not a replica of this segment")
)

// Tracker folds the synced ends that replicas report into a segment's commit offset.
// An end is the offset after a replica's contiguous durable prefix.
type Tracker struct {
	replicas []string
	ends     []uint64
	commit   uint64 // the highest end that a quorum has reached
}

// NewTracker tracks a fixed replica set whose first member is the primary.
// A replica that is named twice counts once.
func NewTracker(replicas []string) (*Tracker, error) {
	t := &Tracker{}
	for _, replica := range replicas {
		if !slices.Contains(t.replicas, replica) {
			t.replicas = append(t.replicas, replica)
		}
	}
	if len(t.replicas) == 0 {
		return nil, ErrNoReplicas
	}
	t.ends = make([]uint64, len(t.replicas))
	return t, nil
}

// Primary is the replica that accepts writes. It syncs in parallel with the others, so it
// may be behind them, and it counts like any of them.
func (t *Tracker) Primary() string { return t.replicas[0] }

// Quorum is Size for this replica set.
func (t *Tracker) Quorum() int { return Size(len(t.replicas)) }

// Ack records that replica has synced everything below end. A stale report changes nothing.
func (t *Tracker) Ack(replica string, end uint64) error {
	i := slices.Index(t.replicas, replica)
	if i < 0 {
		return ErrUnknownReplica
	}
	t.ends[i] = max(t.ends[i], end)
	var room [7]uint64
	sorted := append(room[:0], t.ends...)
	slices.Sort(sorted)
	t.commit = sorted[len(sorted)-t.Quorum()]
	return nil
}

// Commit is the offset below which every record is on a quorum: 0 while none is. It never falls.
func (t *Tracker) Commit() uint64 { return t.commit }

// Committed reports whether the record at offset is on a quorum.
func (t *Tracker) Committed(offset uint64) bool { return offset < t.commit }
