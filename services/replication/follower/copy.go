package follower

import (
	"slices"
	"sync"

	"go.opentelemetry.io/otel/trace"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// openCopy is this node's copy of a segment that it follows.
type openCopy struct {
	ref    *replicationv1.SegmentRef
	writer *store.Writer

	mu      sync.Mutex
	end     uint64 // synced <= end
	synced  uint64
	commit  uint64 // as the primary last told it
	refused bool   // final: synced is never reported higher
	// outs are the primary's streams. One that it has given up may outlast the start of the
	// next, and nothing says which is which, so receipts go to both.
	outs    []*outbox
	mark    *segment.Mark // nil until a reader asks
	syncing segment.Spans
}

func (c *openCopy) take(shipment *replicationv1.Shipment, out *outbox, tracer trace.Tracer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	resumed := !slices.Contains(c.outs, out)
	if resumed {
		c.outs = append(c.outs, out)
	}
	c.commit = max(c.commit, shipment.GetCommit())
	if !c.refused {
		if err := c.append(shipment.GetBatches()); err != nil {
			c.refuse(err.Error())
		}
	}
	// A primary on a new stream may have missed a receipt.
	if c.refused || resumed {
		c.report()
	}
	if c.refused {
		return
	}
	for _, traceparent := range shipment.GetTraceparents() {
		c.syncing.Add(c.end, segment.StartSpan(tracer, traceparent, "follower.sync", trace.WithSpanKind(trace.SpanKindServer)))
	}
	if c.mark != nil {
		c.mark.Advance(min(c.commit, c.end))
	}
}

// append stores the batches that the copy does not have yet.
func (c *openCopy) append(batches []byte) error {
	for len(batches) > 0 {
		batch, rest, err := record.Split(batches)
		if err != nil {
			return err
		}
		if batch.End() > c.end {
			break
		}
		batches = rest
	}
	end, err := record.CheckRun(batches, c.end)
	if err != nil || end == c.end {
		return err
	}
	if err := c.writer.Append(batches); err != nil {
		return err
	}
	c.end = end
	return nil
}

func (c *openCopy) onSync(end uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.refused:
		return
	case err != nil:
		c.refuse(err.Error())
	default:
		c.synced = end
		c.syncing.Reach(end)
	}
	c.report()
}

func (c *openCopy) report() {
	for _, out := range c.outs {
		post(out, &replicationv1.Receipt{Segment: c.ref, Synced: c.synced, Refused: c.refused, Read: c.mark != nil})
	}
}

func (c *openCopy) refuse(why string) {
	c.refused = true
	c.syncing.Fail(why)
	c.dismissReaders()
}

func (c *openCopy) dismissReaders() {
	if c.mark != nil {
		c.mark.Finish()
		c.mark = nil
	}
}

// read asks the primary, the first time, to tell of each commit.
func (c *openCopy) read() *segment.Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mark == nil && len(c.outs) > 0 && !c.refused {
		c.mark = &segment.Mark{}
		c.mark.Advance(min(c.commit, c.end))
		c.report()
	}
	return c.mark
}

func (c *openCopy) detach(out *outbox) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outs = slices.DeleteFunc(c.outs, func(o *outbox) bool { return o == out }); len(c.outs) == 0 {
		c.dismissReaders()
	}
}

func (c *openCopy) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refuse("the segment was fenced")
	c.report()
}
