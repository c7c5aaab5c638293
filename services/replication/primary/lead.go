package primary

import (
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/quorum"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// lead is one open segment on its primary.
type lead struct {
	primary    *Primary
	id         store.ID
	assignment *replicationv1.Assignment
	span       keyspace.Span
	maxBytes   uint64
	writer     *store.Writer
	feeds      []*feed
	mark       segment.Mark
	deserted   notify.Signal // so many followers have refused that the tail may never commit

	mu       sync.Mutex // also guards the feeds' state
	ledger   *record.Ledger
	tracker  *quorum.Tracker
	commit   uint64 // base <= commit <= end
	end      uint64
	bytes    uint64
	lastTime int64
	closed   bool     // takes no more batches; those it has may still commit
	waiting  []waiter // by rising end, all above commit
	own      copyProgress
	sampler  sampler
	syncing  segment.Spans
	pending  segment.Spans
}

// waiter is a batch that is acknowledged when the commit offset reaches end.
type waiter struct {
	ticket
	end   uint64
	since time.Time
}

func newLead(p *Primary, req *replicationv1.LeadRequest) (*lead, error) {
	spec := segment.Spec(req.GetAssignment())
	l := &lead{
		primary: p, id: spec.ID, assignment: req.GetAssignment(),
		span: keyspace.Span{Lo: req.GetLo(), Hi: req.GetHi()}, maxBytes: req.GetMaxBytes(),
		commit: spec.Base, end: spec.Base, own: copyProgress{synced: spec.Base, active: &p.active}, deserted: notify.NewSignal(),
		// Later than all that came before, so that a time picks whole segments in their order.
		lastTime: req.GetLastTime() + 1,
	}
	var err error
	if l.ledger, err = record.DecodeLedger(req.GetLedger()); err != nil {
		return nil, err
	}
	if l.tracker, err = quorum.NewTracker(req.GetNodes()); err != nil {
		return nil, err
	}
	if l.tracker.Primary() != p.Node {
		return nil, errClosed
	}
	for _, node := range req.GetNodes()[1:] {
		l.feeds = append(l.feeds, &feed{lead: l, node: node, sent: spec.Base, synced: spec.Base})
	}
	l.mark.Advance(spec.Base)
	l.writer, err = p.Store.Create(spec, l.synced)
	return l, err
}

// refusals are the verdicts that keep a batch out, with what its producer is told.
var refusals = map[record.Verdict]struct {
	reason  logv1.Reason
	message string
}{
	record.Gap:        {logv1.Reason_REASON_SEQUENCE_GAP, "the batch before this one is not stored"},
	record.Mixed:      {logv1.Reason_REASON_CUT_BATCH, "the batch must be sent in halves"},
	record.OutOfOrder: {logv1.Reason_REASON_OUT_OF_ORDER, "the producer has stored a later sequence and not this one; send the records again with a higher sequence"},
	record.Reused:     {logv1.Reason_REASON_SEQUENCE_REUSED, "the producer has stored other records under this sequence; use a higher one, or a new producer id after a restart"},
	record.Forgotten:  {logv1.Reason_REASON_FORGOTTEN, "the retry is older than the deduplication window, so its records may or may not be stored"},
}

// append puts a validated batch in order, and sets it on its way to every replica.
func (l *lead) append(t ticket, a *logv1.Append) {
	batch := record.Batch(a.GetBatch())
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		t.refuse(logv1.Reason_REASON_SEGMENT_CLOSED, errClosed.Message())
		return
	}
	verdict := record.Mixed
	if l.span.Covers(batch.Origin().Span) {
		verdict = l.ledger.Judge(batch, a.GetFirstSegment())
	}
	if refusal, refused := refusals[verdict]; refused {
		t.refuse(refusal.reason, refusal.message)
		return
	}
	now := time.Now()
	if verdict == record.New {
		if err := l.store(batch, now); err != nil {
			l.closed = true
			t.refuse(logv1.Reason_REASON_SEGMENT_CLOSED, err.Error())
			return
		}
		l.trace(a.GetTraceparent(), batch)
	}
	// A duplicate's original lies somewhere below the end, and may not have committed yet.
	if l.commit == l.end {
		t.acknowledge()
		return
	}
	l.waiting = append(l.waiting, waiter{t, l.end, now})
}

func (l *lead) store(batch record.Batch, now time.Time) error {
	appendTime := max(l.lastTime, now.UnixNano())
	batch.Stamp(l.end, appendTime)
	if err := l.writer.Append(batch); err != nil {
		return err
	}
	l.own.expect(l.end, now)
	for _, f := range l.feeds {
		f.expect(l.end, now)
		f.wake()
	}
	l.end, l.bytes, l.lastTime = batch.End(), l.bytes+uint64(len(batch)), appendTime
	l.ledger.Observe(batch)
	l.closed = l.bytes >= l.maxBytes || l.ledger.Full()
	l.sampler.observe(batch, now)
	l.primary.metrics.appended(batch)
	return nil
}

// trace follows the batch just stored through this node's sync, each follower's, and the quorum.
func (l *lead) trace(traceparent string, batch record.Batch) {
	if traceparent == "" {
		return
	}
	span := segment.StartSpan(l.primary.Tracer, traceparent, "primary.quorum", trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(
		attribute.String("braid.topic", l.assignment.GetTopic()), attribute.Int64("braid.segment", int64(l.id.Segment)),
		attribute.Int("braid.records", batch.Count()), attribute.Int("braid.bytes", len(batch))))
	traceparent = segment.Traceparent(span)
	l.pending.Add(l.end, span)
	l.syncing.Add(l.end, segment.StartSpan(l.primary.Tracer, traceparent, "primary.sync"))
	for _, f := range l.feeds {
		f.addTrace(l.end, traceparent)
	}
}

// synced hears from this node's own store.
func (l *lead) synced(end uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.closed = true
		l.syncing.Fail(err.Error())
		return
	}
	l.syncing.Reach(end)
	l.own.reach(end)
	l.count(l.primary.Node, end)
}

// count takes in a replica's synced end, and acknowledges what that commits.
func (l *lead) count(node string, end uint64) {
	if l.tracker.Ack(node, min(end, l.end)) != nil || !l.tracker.Committed(l.commit) {
		return
	}
	l.commit = l.tracker.Commit()
	// The mark moves first, so that a producer who has its answer can read its records.
	l.mark.Advance(l.commit)
	done := 0
	for ; done < len(l.waiting) && l.waiting[done].end <= l.commit; done++ {
		l.waiting[done].acknowledge()
	}
	if done > 0 {
		l.primary.metrics.committed(time.Since(l.waiting[0].since))
	}
	l.waiting = slices.Delete(l.waiting, 0, done)
	l.pending.Reach(l.commit)
	for _, f := range l.feeds {
		if f.read {
			f.wake()
		}
	}
}

func (l *lead) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

func (l *lead) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
}

// close stops the segment and describes all that it took.
func (l *lead) close() *replicationv1.Extent {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return &replicationv1.Extent{End: l.end, Bytes: l.bytes, LastTime: l.lastTime, Ledger: l.ledger.Encode()}
}

func (l *lead) release() {
	const why = "the segment was closed before the batch reached its quorum"
	for _, f := range l.feeds {
		f.link.remove(f)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.waiting {
		w.refuse(logv1.Reason_REASON_INTERRUPTED, why)
	}
	l.closed, l.waiting = true, nil
	l.syncing.Fail(why)
	l.pending.Fail(why)
	l.mark.Finish()
}
