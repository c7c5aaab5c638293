package primary

import (
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/record"
)

// maxTraces bounds the trace contexts kept for a follower that is behind.
const maxTraces = 64

// feed is one follower's place in one segment. It holds no batches: they are read from the
// store, which has the newest in memory, so a slow follower costs nothing but disk reads.
type feed struct {
	lead *lead
	node string
	link *link

	queued bool // guarded by the link's lock

	// The rest is guarded by the lead's lock.
	copyProgress
	sent    uint64 // where the next shipment begins
	told    uint64 // the commit offset last sent
	refused bool
	read    bool // the follower has readers
	traces  []feedTrace
}

type feedTrace struct {
	end         uint64
	traceparent string
}

// wake has the link look at the feed.
func (f *feed) wake() { f.link.enqueue(f) }

func (f *feed) addTrace(end uint64, traceparent string) {
	if len(f.traces) < maxTraces {
		f.traces = append(f.traces, feedTrace{end, traceparent})
	}
}

// next makes the feed's next shipment, with its batches in buf if they fit. It returns nil if
// the follower has been sent everything. Only the link's sender calls it.
func (f *feed) next(buf []byte) *replicationv1.Shipment {
	l := f.lead
	l.mu.Lock()
	from, end, commit := f.sent, l.end, l.commit
	idle := f.refused || from == end && (!f.read || f.told == commit)
	l.mu.Unlock()
	if idle {
		return nil
	}
	shipment := &replicationv1.Shipment{Segment: l.assignment.GetSegment(), Commit: commit}
	if from == l.assignment.GetBase() {
		shipment.Assignment = l.assignment
	}
	var err error
	if from < end {
		shipment.Batches, err = l.primary.Store.Read(l.id, from, end, buf)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil || from < end && len(shipment.GetBatches()) == 0 {
		l.primary.Logger.Warn("cannot read an open segment for its follower", "segment", l.id, "error", err)
		l.closed, f.refused = true, true
		return nil
	}
	for batch := range record.Batches(shipment.GetBatches()) {
		f.sent = batch.End()
	}
	for ; len(f.traces) > 0 && f.traces[0].end <= f.sent; f.traces = f.traces[1:] {
		shipment.Traceparents = append(shipment.Traceparents, f.traces[0].traceparent)
	}
	if f.told = commit; f.sent < l.end {
		f.wake()
	}
	return shipment
}

// rewind prepares for a new stream, which must repeat whatever the old one may have lost.
func (f *feed) rewind() {
	f.lead.mu.Lock()
	defer f.lead.mu.Unlock()
	f.sent, f.told = f.synced, 0
	f.wake()
}

func (f *feed) receive(receipt *replicationv1.Receipt) {
	l := f.lead
	l.mu.Lock()
	defer l.mu.Unlock()
	if receipt.GetRead() && !f.read {
		f.read = true
		f.wake()
	}
	if synced := min(receipt.GetSynced(), l.end); synced > f.synced {
		f.reach(synced)
		l.count(f.node, synced)
	}
	if f.refused || !receipt.GetRefused() {
		return
	}
	f.refused = true
	willing := 1
	for _, other := range l.feeds {
		if !other.refused {
			willing++
		}
	}
	if willing < l.tracker.Quorum() {
		l.closed = true
		l.deserted.Raise()
	}
}
