package store

import (
	"errors"
	"fmt"
	"time"

	"github.com/braid/braid/pkg/record"
)

// Errors that the store returns or wraps.
var (
	ErrFenced   = errors.New("segment is fenced on this node")
	ErrFull     = errors.New("disk is full")
	ErrDeleted  = errors.New("copy of the segment was deleted")
	ErrNotFound = errors.New("no copy of the segment on this node")
	ErrShort    = errors.New("copy of the segment is too short")
	ErrDamaged  = errors.New("copy of the segment is damaged")
	ErrClosed   = errors.New("segment store is closed")
)

// ID names a segment.
type ID struct{ Topic, Segment uint64 }

func (id ID) String() string { return fmt.Sprintf("%016x-%d", id.Topic, id.Segment) }

// Spec describes a copy of a segment.
type Spec struct {
	ID
	TopicName string
	// Base is the offset of the first record.
	Base uint64
	// Assigned is the metadata version at which this node was given the copy.
	Assigned uint64
}

// State is the kind of an Answer.
type State int

// The states. Only Empty and Held count towards a seal.
const (
	// Unknown means that the node may have acknowledged records that it cannot account for.
	Unknown State = iota
	// Empty means that the node never acknowledged a record of the segment.
	Empty
	// Held means that the node holds everything that it acknowledged.
	Held
)

// Answer is what a fenced copy holds. All of it is durable.
type Answer struct {
	State State
	// End is the offset after the last record, or the base if there is none.
	End   uint64
	Bytes uint64
	// LastTime is the append time of the last batch, in Unix nanoseconds.
	LastTime int64
	// Torn means that recovery dropped a last write that it could not prove to be synced.
	Torn bool
	// Ledger has observed each batch of the copy. It is the caller's, and never nil.
	Ledger *record.Ledger
}

// Info is the present state of a copy.
type Info struct {
	Spec
	// End is the offset after the last readable record, and Synced after the last durable one.
	End, Synced             uint64
	Bytes                   uint64
	Fenced, Sealed, Damaged bool
}

// Health is the state of the disk.
type Health struct {
	// Err is the latest failed write or sync, until the disk works again.
	Err error
	// Stalled is the age of the oldest unfinished write or sync.
	Stalled time.Duration
	// Free, Total and Used are bytes of the file system, all zero if it does not report them.
	Free, Total, Used uint64
	// Full means that only the reserve is free, so no more records are taken.
	Full bool
}
