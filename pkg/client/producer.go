package client

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// producerShare is the part of a client's buffer that one producer may fill, so that a topic
// in trouble does not hold up the others.
const producerShare = 4

// ProducerConfig configures a [Producer]. The zero value suits most uses.
type ProducerConfig struct {
	// Compress stores batches compressed with zstd. Consumers need no setting to read them.
	Compress bool
	// Spread scatters records that have no key over the topic's ranges, batch by batch, and
	// so gives up their order. Otherwise they go to one range, in order.
	Spread bool
}

// Producer appends records to one topic. Records with the same key are stored in the order in
// which it took them, and each is stored once however often it has to be sent.
//
// It is safe for concurrent use, and batches best when shared. It has no timer: what gathers
// while earlier batches are on their way goes in the next. An idle one holds no goroutine or buffer, and
// it needs no closing.
type Producer struct {
	client         *Client
	topic          string
	cfg            ProducerConfig
	unacknowledged budget

	// mu guards the rest, and the producer's lanes and batches. Whoever may have settled a
	// batch releases it with unlock.
	mu        sync.Mutex
	lanes     []*lane       // they tile the key space, in order
	routes    []*route      // those not known to have failed; they do not overlap
	sequence  uint64        // of the newest batch
	anchor    uint64        // the hash of records that have no key
	stored    uint64        // records
	settled   []*batch      // stored or failed, and still to be reported
	reporting bool          // some goroutine is reporting them
	failure   *ProduceError // of a record from Send, until Flush returns it
}

// Producer returns a producer for a topic. A topic that does not exist fails the first records.
func (c *Client) Producer(topic string, cfg ProducerConfig) *Producer {
	p := &Producer{client: c, topic: topic, cfg: cfg, anchor: rand.Uint64()}
	p.unacknowledged.limit = max(c.unacknowledged.limit/producerShare, 1)
	p.lanes = []*lane{{producer: p, span: keyspace.All(), id: rand.Uint64()}}
	return p
}

// Send copies r into a batch and returns, waiting only while the buffer is full. The record is
// stored once a later [Producer.Flush] has returned nil.
//
// When a record from Send fails, Send refuses all others with that error until Flush has
// returned it, so a failure cannot pass unnoticed.
func (p *Producer) Send(ctx context.Context, r Record) error { return p.SendFunc(ctx, r, nil) }

// SendFunc is Send for callers that want each record's outcome. Unless SendFunc returns an
// error, done is called once, with nil or a [*ProduceError], and Flush does not report the record.
//
// A producer calls one done at a time, in order for each key. It must not block, and so must
// not send or flush.
func (p *Producer) SendFunc(ctx context.Context, r Record, done func(error)) error {
	if err := r.Validate(); err != nil {
		return invalid(err)
	}
	if err := p.lockWithRoom(ctx); err != nil {
		return err
	}
	defer p.unlock()
	if done == nil && p.failure != nil {
		return p.failure
	}
	at := p.add(ctx, &r)
	if done == nil {
		at.batch.unwatched = true
	} else {
		at.batch.callbacks = append(at.batch.callbacks, callback{at.hash, done})
	}
	at.batch.lane.advance()
	return nil
}

// Produce stores records and waits until they are acknowledged. Its error is a [*ProduceError].
// A call is not atomic across ranges, and records that are queued stay so when ctx ends.
func (p *Producer) Produce(ctx context.Context, records ...Record) error {
	if err := validate(records); err != nil {
		return err
	}
	if err := p.lockWithRoom(ctx); err != nil {
		return err
	}
	places := make([]place, len(records))
	for i := range records {
		places[i] = p.add(ctx, &records[i])
	}
	for _, at := range places {
		at.batch.lane.advance()
	}
	p.unlock()
	return await(ctx, places)
}

// Flush waits until every record that was taken before the call is stored or has failed.
// It returns the first failure, since the previous Flush, of a record from Send.
func (p *Producer) Flush(ctx context.Context) error {
	p.mu.Lock()
	pending := slices.Clone(p.settled)
	for _, l := range p.lanes {
		pending = append(pending, l.queue...)
	}
	p.mu.Unlock()
	for len(pending) > 0 {
		b := pending[0]
		if !b.wait(ctx) {
			return &ProduceError{Err: ctx.Err(), InDoubt: true}
		}
		pending = append(pending[1:], b.parts...)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.failure; err != nil {
		p.failure = nil
		return err
	}
	return nil
}

// Stored is how many of the producer's records have been acknowledged.
func (p *Producer) Stored() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stored
}

// lockWithRoom takes the lock at a moment when the buffer is not full.
func (p *Producer) lockWithRoom(ctx context.Context) error {
	for {
		if err := ctx.Err(); err != nil {
			return &ProduceError{Err: err}
		}
		p.mu.Lock()
		freed := p.unacknowledged.full()
		if freed == nil {
			freed = p.client.unacknowledged.full()
		}
		if freed == nil {
			return nil
		}
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
	}
}

// unlock reports the settled batches, unless another goroutine is doing so, and releases the lock.
func (p *Producer) unlock() {
	if len(p.settled) > 0 && !p.reporting {
		p.reporting = true
		for len(p.settled) > 0 {
			b := p.settled[0]
			p.mu.Unlock()
			b.report()
			p.mu.Lock()
			p.settled = slices.Delete(p.settled, 0, 1)
		}
		p.reporting = false
	}
	p.mu.Unlock()
}

// noteFailure keeps the first failure for Flush, in doubt if any of them is.
func (p *Producer) noteFailure(err *ProduceError) {
	if p.failure == nil {
		p.failure = err
	} else if err.InDoubt {
		p.failure = &ProduceError{Err: p.failure.Err, InDoubt: true}
	}
}

// charge counts bytes that are taken or, if negative, given back.
func (p *Producer) charge(bytes int) {
	p.unacknowledged.add(bytes)
	p.client.unacknowledged.add(bytes)
}

// add copies r into the open batch of its lane.
func (p *Producer) add(ctx context.Context, r *Record) place {
	for {
		hash := p.anchor
		if len(r.Key) > 0 {
			hash = keyspace.Hash(r.Key)
		}
		l := p.lanes[p.laneOf(hash)]
		if l.fits(r) {
			return place{l.add(ctx, r, hash), hash}
		}
		l.finish() // which may move the anchor
	}
}

// laneOf is the index of the lane that holds hash.
func (p *Producer) laneOf(hash uint64) int {
	low, high := 0, len(p.lanes)-1
	for low < high {
		if mid := (low + high) / 2; p.lanes[mid].span.Hi < hash {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

func validate(records []Record) error {
	for i := range records {
		if err := records[i].Validate(); err != nil {
			return invalid(fmt.Errorf("records[%d]: %w", i, err))
		}
	}
	return nil
}

func invalid(err error) error {
	return &ProduceError{Err: fault.New(logv1.Reason_REASON_INVALID_BATCH, "%v", err).WithCause(err)}
}
