// Package record defines the one batch format that travels from the producer through the
// wire and the disk to the consumer, and the ledger that stores a retried batch once.
// It is pure: no clock, goroutine or I/O.
//
// A batch is a header and a body. Integers are little-endian, and checksums are CRC-32C.
//
//	 0  u32  checksum of the rest of the header
//	 4  u32  checksum of the body
//	 8  u32  size of the batch
//	12  u32  number of records
//	16  u64  offset of the first record        stamped by the primary
//	24  i64  time of appending, in Unix ns     stamped by the primary
//	32  u64  producer
//	40  u64  sequence
//	48  u64  predecessor
//	56  u64  lowest hash of the key span
//	64  u64  highest hash of the key span
//	72  u64  anchor: the hash of records with no key
//	80  u32  digest
//	84  u8   format version
//	85  u8   flags: 1 chained, 2 zstd
//	86  u16  zero
//
// The body is the records, one after another, as a single zstd frame if the flag says so.
// Bytes are preceded by their length as a uvarint.
//
//	bytes    key
//	bytes    value
//	uvarint  twice the number of headers, plus one if a timestamp follows
//	varint   timestamp, in Unix ns
//	bytes    name, then value, of each header
package record

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// Limits of the format.
const (
	// MaxRecordBytes bounds a record's key, value and headers together.
	MaxRecordBytes = 8 << 20
	// MaxHeaders bounds the number of a record's headers.
	MaxHeaders = 1024
	// MaxBatchBytes bounds a batch, compressed or not.
	MaxBatchBytes = 16 << 20
)

// Errors that this package wraps.
var (
	ErrTooLarge  = errors.New("too large")
	ErrMalformed = errors.New("malformed batch")
)

// Record is one entry of a topic.
type Record struct {
	// Key orders the record among those with the same key. Empty means no key.
	Key     []byte
	Value   []byte
	Headers []Header
	// Timestamp is the application's. If zero, readers see the time of appending.
	Timestamp time.Time
}

// Header is a named value that travels with a record. Names are UTF-8 and may repeat.
type Header struct {
	Name  string
	Value []byte
}

// Size is what counts against MaxRecordBytes.
func (r *Record) Size() int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value)
	}
	return size
}

// Validate reports why the format cannot hold r.
func (r *Record) Validate() error {
	if size := r.Size(); size > MaxRecordBytes {
		return fmt.Errorf("record is %w: it has %d bytes and the limit is %d (8 MiB); split it, or store it elsewhere and send a reference",
			ErrTooLarge, size, MaxRecordBytes)
	}
	if len(r.Headers) > MaxHeaders {
		return fmt.Errorf("record is %w: it has %d headers and the limit is %d", ErrTooLarge, len(r.Headers), MaxHeaders)
	}
	for _, h := range r.Headers {
		if !utf8.ValidString(h.Name) {
			return fmt.Errorf("header name %q is not UTF-8", h.Name)
		}
	}
	if t := r.Timestamp; !t.IsZero() && !time.Unix(0, t.UnixNano()).Equal(t) {
		return fmt.Errorf("timestamp %s is outside the years 1678 to 2261", t.UTC().Format(time.RFC3339))
	}
	return nil
}

func (r *Record) appendTo(body []byte) []byte {
	body = appendBytes(appendBytes(body, r.Key), r.Value)
	extras := uint64(len(r.Headers)) << 1
	if r.Timestamp.IsZero() {
		body = binary.AppendUvarint(body, extras)
	} else {
		body = binary.AppendVarint(binary.AppendUvarint(body, extras|1), r.Timestamp.UnixNano())
	}
	for _, h := range r.Headers {
		body = appendBytes(appendBytes(body, h.Name), h.Value)
	}
	return body
}

func appendBytes[T string | []byte](body []byte, field T) []byte {
	return append(binary.AppendUvarint(body, uint64(len(field))), field...)
}

// Reader walks the records of one batch. What it returns points into the batch.
type Reader struct {
	rest   []byte
	left   int
	broken bool
}

// Next fills r with the next record. It returns false at the end, or at a fault that Err reports.
// A record that was given no timestamp has none here.
func (d *Reader) Next(r *Record) bool {
	if d.left == 0 || d.broken {
		return false
	}
	d.left--
	*r = Record{Key: d.bytes(), Value: d.bytes()}
	if extras := d.uvarint(); extras != 0 {
		d.extras(r, extras)
	}
	return !d.broken
}

func (d *Reader) extras(r *Record, extras uint64) {
	if extras&1 != 0 {
		zigzag := d.uvarint()
		r.Timestamp = time.Unix(0, int64(zigzag>>1)^-int64(zigzag&1))
	}
	if count := extras >> 1; count > MaxHeaders {
		d.broken = true
	} else if count > 0 {
		r.Headers = make([]Header, count)
		for i := range r.Headers {
			r.Headers[i] = Header{Name: string(d.bytes()), Value: d.bytes()}
		}
	}
}

// Err tells, once Next has returned false, whether the body held exactly the promised records.
func (d *Reader) Err() error {
	if d.broken || d.left == 0 && len(d.rest) > 0 {
		return fmt.Errorf("%w: the body does not hold the records that the header counts", ErrMalformed)
	}
	return nil
}

func (d *Reader) uvarint() uint64 {
	value, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.broken = true
		return 0
	}
	d.rest = d.rest[n:]
	return value
}

func (d *Reader) bytes() []byte {
	size := d.uvarint()
	if size > uint64(len(d.rest)) {
		d.broken = true
		return nil
	}
	if size == 0 {
		return nil
	}
	field := d.rest[:size:size]
	d.rest = d.rest[size:]
	return field
}
