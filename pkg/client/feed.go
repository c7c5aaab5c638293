package client

import (
	"cmp"
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

const (
	// feedChunks is the most chunks that a feed holds.
	feedChunks = 256
	// A feed gives a turn for each turnBytes of its size, up to maxTurns.
	turnBytes = 512 << 10
	maxTurns  = 8
)

// feed runs readers of a topic's ranges, and merges their chunks. Each range's come in order.
//
// Its memory is bounded however many ranges it reads. Chunks wait within a budget of bytes.
// A reader that waits for room also holds its stream's window, so only those with a turn may:
// the others hang up, and queue for one.
type feed struct {
	client  *Client
	topic   string
	topicID uint64

	bytes  int
	room   *semaphore.Weighted
	turns  *semaphore.Weighted
	chunks chan chunk // never full, since each chunk in it has taken room

	ctx     context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup
}

func (c *Client) newFeed(topic string, topicID uint64, bytes int) *feed {
	bytes = max(cmp.Or(bytes, DefaultReadAheadBytes), feedChunks)
	f := &feed{
		client: c, topic: topic, topicID: topicID, bytes: bytes,
		room:   semaphore.NewWeighted(int64(bytes)),
		turns:  semaphore.NewWeighted(int64(min(max(bytes/turnBytes, 1), maxTurns))),
		chunks: make(chan chunk, feedChunks),
	}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	return f
}

// read starts reading a range from the stretch's offset up to stop. Unless it is cancelled, the
// reader ends with a chunk marked last. Chunks that it has queued stay in the feed either way.
func (f *feed) read(stretch *logv1.Stretch, nodes map[string]*logv1.Node, stop uint64) context.CancelFunc {
	ctx, cancel := context.WithCancel(f.ctx)
	r := &reader{feed: f, source: stretch, stop: stop, patience: readSilence}
	r.learn(stretch, nodes)
	f.readers.Add(1)
	running := f.client.spawn(ctx, func(ctx context.Context) {
		defer f.readers.Done()
		defer cancel()
		err := r.run(ctx)
		_ = f.put(ctx, chunk{from: r.from, source: stretch, offset: r.offset, end: r.offset, last: true, err: err}) // nobody listens once ctx has ended
	})
	if !running {
		f.readers.Done()
	}
	return cancel
}

// put queues a chunk once there is room.
func (f *feed) put(ctx context.Context, c chunk) error {
	if err := f.room.Acquire(ctx, f.cost(c)); err != nil {
		return err
	}
	f.chunks <- c
	return nil
}

// offer queues a chunk if there is room now.
func (f *feed) offer(c chunk) bool {
	if !f.room.TryAcquire(f.cost(c)) {
		return false
	}
	f.chunks <- c
	return true
}

// next waits for a chunk.
func (f *feed) next(ctx context.Context) (chunk, error) {
	if err := ctx.Err(); err != nil {
		return chunk{}, err
	}
	select {
	case c := <-f.chunks:
		f.room.Release(f.cost(c))
		return c, nil
	case <-ctx.Done():
		return chunk{}, ctx.Err()
	case <-f.client.closing:
		return chunk{}, ErrClosed
	}
}

func (f *feed) cost(c chunk) int64 {
	return int64(min(max(len(c.batches), f.bytes/feedChunks+1), f.bytes))
}

// close ends the readers and waits for them.
func (f *feed) close() {
	f.cancel()
	f.readers.Wait()
}
