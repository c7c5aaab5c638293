package client

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// DefaultReadAheadBytes is the default of [ConsumerConfig.ReadAheadBytes].
const DefaultReadAheadBytes = 16 << 20

// ConsumerConfig configures a [Consumer]. The zero value reads what the topic holds now.
type ConsumerConfig struct {
	// From is where to begin.
	From Position
	// Follow waits for new records, where otherwise the consumer stops at the present end.
	Follow bool
	// Until is a cursor to stop at, in place of the present end.
	Until string
	// ReadAheadBytes bounds the records that have been received and not yet delivered.
	ReadAheadBytes int
}

// Consumer reads a topic. It delivers each key's records in the order written, none twice and
// none skipped. It is not safe for concurrent use.
type Consumer struct {
	client    *Client
	topic     string
	readAhead int
	until     *cursor.Cursor // nil when following

	// position has passed every chunk before the current one.
	position cursor.Cursor
	current  chunk
	delivery Delivery

	feed    *feed           // nil after an error, until Next is called again
	reading map[uint64]bool // the ranges that feed has a reader for
	stale   bool            // more ranges may have become readable
	closed  bool
}

// Consumer opens a consumer, which must be closed. It uses ctx only for opening.
func (c *Client) Consumer(ctx context.Context, topic string, cfg ConsumerConfig) (*Consumer, error) {
	if cfg.Follow && cfg.Until != "" || cfg.ReadAheadBytes < 0 {
		return nil, errors.New("client.ConsumerConfig: set only one of Follow and Until, and no negative ReadAheadBytes")
	}
	k := &Consumer{client: c, topic: topic, readAhead: cfg.ReadAheadBytes}
	from := cfg.From.cursor
	var err error
	if cfg.From != AtCursor(from) {
		if from, err = c.Seek(ctx, topic, cfg.From); err != nil {
			return nil, err
		}
	}
	if !cfg.Follow {
		if k.until, err = c.seekCursor(ctx, topic, Position{cursor: cfg.Until, end: cfg.Until == ""}); err != nil {
			return nil, err
		}
	}
	if err := k.extend(ctx, from); err != nil {
		return nil, err
	}
	return k, nil
}

// extend starts a reader for each range that may be read from a cursor and has none.
func (k *Consumer) extend(ctx context.Context, from string) error {
	frontier, err := routeCall(logv1connect.RouteServiceClient.Frontier,
		&logv1.FrontierRequest{Topic: k.topic, Cursor: from}).ask(ctx, k.client)
	if err != nil {
		return err
	}
	position, err := cursor.Parse(frontier.GetCursor())
	if err != nil {
		return err
	}
	if k.until != nil && k.until.Topic != position.Topic {
		return fault.New(logv1.Reason_REASON_BAD_CURSOR,
			"the cursor to stop at belongs to another topic, or to an earlier topic named %q that was deleted", k.topic)
	}
	if k.position, k.stale = position, false; k.feed == nil {
		k.feed, k.reading = k.client.newFeed(k.topic, position.Topic, k.readAhead), map[uint64]bool{}
	}
	// A consumer that is closed early must not always have favoured the same ranges.
	stretches := frontier.GetStretches()
	for _, i := range rand.Perm(len(stretches)) {
		stretch, stop := stretches[i], uint64(math.MaxUint64)
		if k.until != nil {
			_, stop = k.until.Marks.Bounds(cursor.Span(stretch.GetRange()))
		}
		if id := stretch.GetRange().GetId(); !k.reading[id] && stretch.GetOffset() < stop {
			k.reading[id] = true
			k.feed.read(stretch, frontier.GetNodes(), stop)
		}
	}
	return nil
}

// Next waits for the next record, and returns io.EOF at the end. It overwrites the Delivery
// that it returned before, but never the bytes that one pointed to, so a copy may be kept.
//
// After any other error, including that of ctx, a further call tries again from the same place.
func (k *Consumer) Next(ctx context.Context) (*Delivery, error) {
	for !k.current.next(&k.delivery) {
		if err := k.refill(ctx); err != nil {
			return nil, err
		}
	}
	return &k.delivery, nil
}

// refill replaces the current chunk, which has nothing more to give.
func (k *Consumer) refill(ctx context.Context) error {
	if k.closed {
		return ErrClosed
	}
	if err := k.pass(); err != nil {
		k.feed.close()
		k.feed = nil
		return err
	}
	if k.feed == nil || k.stale {
		if err := k.extend(ctx, k.position.String()); err != nil {
			return err
		}
	}
	if len(k.reading) == 0 && k.until != nil {
		k.position.Marks = k.position.Marks.Join(k.until.Marks)
		return io.EOF
	}
	var err error
	k.current, err = k.feed.next(ctx)
	return err
}

// pass moves the position past what was delivered of the current chunk, and drops the chunk.
func (k *Consumer) pass() error {
	passed := k.current
	k.position, k.current = k.cursor(), chunk{}
	if passed.last {
		delete(k.reading, passed.from.GetId())
		k.stale = k.stale || k.position.Finished(passed.from)
	}
	return passed.err
}

func (k *Consumer) cursor() cursor.Cursor {
	if k.current.from == nil {
		return k.position
	}
	return k.position.Advance(k.current.from, k.current.offset)
}

// Cursor is the position after the last record that Next returned. It stays valid through any
// split, merge or failover, until retention removes a record that lies ahead of it.
func (k *Consumer) Cursor() string { return k.cursor().String() }

// Buffered reports whether Next has a record at hand. When it has none, it is a good time to
// flush output or save the cursor.
func (k *Consumer) Buffered() bool { return k.current.offset < k.current.end }

// Close stops the consumer's reading. Cursor still works.
func (k *Consumer) Close() {
	if k.feed != nil {
		k.feed.close()
	}
	k.position, k.current, k.feed, k.closed = k.cursor(), chunk{}, nil, true
}
