package record

import "github.com/braid/braid/pkg/keyspace"

// Builder encodes records into a batch. The zero value is ready.
type Builder struct {
	buf   []byte
	count int
}

// Reset empties the builder and has it build in buf, which may be nil.
func (w *Builder) Reset(buf []byte) { *w = Builder{buf: buf[:0]} }

// Add copies in a record that has passed Validate.
func (w *Builder) Add(r *Record) {
	if w.count == 0 {
		w.buf = append(w.buf, make([]byte, HeaderSize)...)
	}
	w.buf = r.appendTo(w.buf)
	w.count++
}

// Count is the number of records so far.
func (w *Builder) Count() int { return w.count }

// Size is the size of the batch so far.
func (w *Builder) Size() int { return len(w.buf) }

// Finish hands over the batch, which must have a record, and leaves the builder empty.
func (w *Builder) Finish(origin Origin) Batch {
	b := Batch(w.buf)
	le.PutUint32(b[atCount:], uint32(w.count))
	le.PutUint64(b[atProducer:], origin.Producer)
	le.PutUint64(b[atSequence:], origin.Sequence)
	le.PutUint64(b[atLo:], origin.Span.Lo)
	le.PutUint64(b[atHi:], origin.Span.Hi)
	le.PutUint64(b[atAnchor:], origin.Anchor)
	le.PutUint32(b[atDigest:], origin.Digest)
	b[atVersion] = version
	if origin.Chained {
		b[atFlags] = flagChained
	}
	b.sum()
	*w = Builder{}
	return b
}

func (b Batch) sum() {
	le.PutUint32(b[atSize:], uint32(len(b)))
	le.PutUint32(b[atBodySum:], Checksum(b[HeaderSize:]))
	b.sumHeader()
}

// Cut makes a batch of those records of b that lie in span, or nil if none does. It keeps b's
// sequence, so a range that inherited b from its parent knows the part for a duplicate.
func (b Batch) Cut(span keyspace.Span) (Batch, error) {
	records, err := b.Records()
	if err != nil {
		return nil, err
	}
	origin := b.Origin()
	origin.Span = span
	var part Builder
	for r := new(Record); records.Next(r); {
		if span.Contains(origin.Hash(r.Key)) {
			part.Add(r)
		}
	}
	if err := records.Err(); err != nil || part.Count() == 0 {
		return nil, err
	}
	if b.Compressed() {
		return part.Finish(origin).Compress(), nil
	}
	return part.Finish(origin), nil
}
