package primary

import (
	"slices"
	"time"

	"github.com/braid/braid/pkg/record"
)

const (
	sampleEvery     = 50 * time.Millisecond
	samplesPerBatch = 4
	samplesKept     = 64
)

// sampler keeps the hashes of a few recent keys, from which the coordinator tells whether a
// split would share out a range's load or one key carries it all.
type sampler struct {
	hashes []uint64
	last   time.Time
}

func (s *sampler) observe(batch record.Batch, now time.Time) {
	if now.Sub(s.last) < sampleEvery {
		return
	}
	s.last = now
	records, _ := batch.Records() // it has been validated
	origin, stride := batch.Origin(), max(1, batch.Count()/samplesPerBatch)
	for i, r := 0, new(record.Record); records.Next(r); i++ {
		if i%stride == 0 {
			s.hashes = append(s.hashes, origin.Hash(r.Key))
		}
	}
	s.hashes = slices.Delete(s.hashes, 0, max(0, len(s.hashes)-samplesKept))
}

// recent is empty once the segment has been idle for a while.
func (s *sampler) recent() []uint64 {
	if time.Since(s.last) > samplesKept*sampleEvery {
		return nil
	}
	return slices.Clone(s.hashes)
}
