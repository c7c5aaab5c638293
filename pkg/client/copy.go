package client

import (
	"context"
	"errors"

	"github.com/braid/braid/pkg/record"
)

var errWithinBatch = errors.New("the consumer starts or stops within a batch; read whole batches only from the start to an end, and never mix them with Next")

// NextBatch is Next for tools that copy topics: it returns a whole batch, as it is stored.
func (k *Consumer) NextBatch(ctx context.Context) (record.Batch, error) {
	for !k.Buffered() {
		if err := k.refill(ctx); err != nil {
			return nil, err
		}
	}
	batch, rest, err := record.Split(k.current.batches)
	if err != nil || batch.Offset() != k.current.offset || batch.End() > k.current.end {
		return nil, errWithinBatch
	}
	k.current.batches, k.current.offset = rest, batch.End()
	return batch, nil
}

// SetAnchor is for tools that copy topics: it has the following records that have no key hash
// as those of a stored batch did, so that they keep their order and their place in the key space.
func (p *Producer) SetAnchor(anchor uint64) {
	p.mu.Lock()
	defer p.unlock()
	if anchor != p.anchor {
		l := p.lanes[p.laneOf(p.anchor)]
		l.finish()
		p.anchor = anchor
		l.advance()
	}
}
