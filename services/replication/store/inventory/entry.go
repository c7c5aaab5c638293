package inventory

import (
	"encoding/binary"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
)

// Key names a segment.
type Key struct{ Topic, Segment uint64 }

// Flags are the facts of an Entry that are true or false.
type Flags uint64

// The flags. Their values are stored.
const (
	// Present means that the node has a copy, and not merely a fence or a tombstone.
	Present Flags = 1 << iota
	// Filed means that the copy has a file, so a missing one is a loss.
	Filed
	// Journaled means that the journal may hold batches that the file does not.
	Journaled
	// Fenced means that the copy takes nothing more from its primary.
	Fenced
	// Sealed means that End and Bytes are final.
	Sealed
	// Damaged means that the copy has lost something, and has not been rebuilt since.
	Damaged
	// Torn means that recovery dropped a write that it could not prove to be synced.
	Torn
	// Forgotten means that the copy was deleted, and has not been filled since.
	Forgotten
)

// Entry is what a node remembers of a segment.
type Entry struct {
	Flags     Flags
	TopicName string
	Base      uint64
	// Assigned and Removed are the newest metadata versions that gave and took the copy.
	Assigned, Removed uint64
	// Bytes is a size that the copy is known to have reached.
	Bytes int64
	// End is the offset at which the copy is sealed.
	End uint64
}

// Is reports whether any of the flags is set.
func (e Entry) Is(flags Flags) bool { return e.Flags&flags != 0 }

// Span is the journal files that recovery needs: those numbered from First, and below Next.
type Span struct{ First, Next uint64 }

var le = binary.LittleEndian

const (
	commitHeaderSize = 12
	entryNumbers     = 9
)

// appendCommit encodes one commit: a checksum, the length of what follows, the span, and entries.
func appendCommit(out []byte, span Span, entries map[Key]Entry) []byte {
	start := len(out)
	out = appendUvarints(append(out, make([]byte, commitHeaderSize)...), span.First, span.Next)
	for key, e := range entries {
		out = appendUvarints(out, key.Topic, key.Segment, uint64(e.Flags), e.Base, e.Assigned, e.Removed,
			uint64(e.Bytes), e.End, uint64(len(e.TopicName)))
		out = append(out, e.TopicName...)
	}
	le.PutUint64(out[start+4:], uint64(len(out)-start-commitHeaderSize))
	le.PutUint32(out[start:], record.Checksum(out[start+4:]))
	return out
}

// decode applies each commit of a log to entries, and returns the last span.
func decode(log []byte, entries map[Key]Entry) (span Span, err error) {
	for len(log) > 0 {
		if len(log) < commitHeaderSize || le.Uint64(log[4:]) > uint64(len(log)-commitHeaderSize) {
			return span, disk.ErrCorrupt
		}
		size := commitHeaderSize + le.Uint64(log[4:])
		if le.Uint32(log) != record.Checksum(log[4:size]) {
			return span, disk.ErrCorrupt
		}
		var n [entryNumbers]uint64
		rest, ok := uvarints(log[commitHeaderSize:size], n[:2])
		span, log = Span{First: n[0], Next: n[1]}, log[size:]
		for ok && len(rest) > 0 {
			if rest, ok = uvarints(rest, n[:]); !ok || n[8] > uint64(len(rest)) {
				return span, disk.ErrCorrupt
			}
			entries[Key{Topic: n[0], Segment: n[1]}] = Entry{
				Flags: Flags(n[2]), Base: n[3], Assigned: n[4], Removed: n[5],
				Bytes: int64(n[6]), End: n[7], TopicName: string(rest[:n[8]]),
			}
			rest = rest[n[8]:]
		}
		if !ok {
			return span, disk.ErrCorrupt
		}
	}
	return span, nil
}

func appendUvarints(out []byte, values ...uint64) []byte {
	for _, value := range values {
		out = binary.AppendUvarint(out, value)
	}
	return out
}

func uvarints(data []byte, into []uint64) (rest []byte, ok bool) {
	for i := range into {
		value, n := binary.Uvarint(data)
		if n <= 0 {
			return nil, false
		}
		into[i], data = value, data[n:]
	}
	return data, true
}
