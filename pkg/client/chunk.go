package client

import (
	"cmp"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/record"
)

// Delivery is a record as a consumer gets it.
type Delivery struct {
	// Record is as it was produced. If it had no timestamp, it has AppendTime.
	Record
	// Range and Offset together identify the record within its topic.
	Range, Offset uint64
	// AppendTime is when the primary appended it.
	AppendTime time.Time
}

// chunk is a run of one range's records, as a reader hands it over.
type chunk struct {
	from *logv1.Range
	// source is the stretch that its reader was started with.
	source *logv1.Stretch
	// offset is that of the next record to deliver. Everything before it has been, or is a hole.
	offset, end uint64
	// batches have good checksums, and may hold more records than those from offset to end.
	batches []byte
	// last says that the reader has ended: with err, at its stop, or at the end of a closed range.
	last bool
	err  error

	records  record.Reader // of the batch being delivered
	appended time.Time
}

// next fills d with the next record, or reports false when there is none or err has been set.
func (c *chunk) next(d *Delivery) bool {
	for c.offset < c.end {
		if c.records.Next(&d.Record) {
			d.Range, d.Offset, d.AppendTime = c.from.GetId(), c.offset, c.appended
			if d.Timestamp.IsZero() {
				d.Timestamp = c.appended
			}
			c.offset++
			return true
		}
		if c.err = cmp.Or(c.records.Err(), c.nextBatch()); c.err != nil {
			c.end = c.offset
		}
	}
	return false
}

func (c *chunk) nextBatch() error {
	b, rest, err := record.Split(c.batches)
	if err != nil {
		return err
	}
	if c.records, err = b.Records(); err != nil {
		return err
	}
	c.batches, c.appended = rest, time.Unix(0, b.Time())
	var skipped Record
	for offset := b.Offset(); offset < c.offset && c.records.Next(&skipped); {
		offset++
	}
	return nil
}
