package logapi

import (
	"context"
	"sync"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/cursor"
)

const (
	tailReadAheadBytes = 1 << 20
	// lostTailPause keeps callers from spinning on a topic whose end cannot be followed.
	lostTailPause = 100 * time.Millisecond
)

// tail follows the end of a topic for all the calls that wait on it, so that they hold no
// stream or buffer meanwhile.
type tail struct {
	moved notify.Broadcast

	mu   sync.Mutex
	text string // the end's cursor; empty at first
	end  cursor.Cursor
	lost bool
}

func (s *Service) openTail(topic string) (*tail, func()) {
	t := &tail{}
	wanted, unwanted := context.WithCancel(context.Background())
	t.lost = !s.tasks.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, unwanted)()
		t.follow(wanted, s.client, topic, &s.recent)
		notify.Wait(wanted, nil, lostTailPause)
		t.publish("")
	})
	return t, unwanted
}

// follow returns at the first error. Each waiting call then finds the cause by its own read.
func (t *tail) follow(ctx context.Context, c *client.Client, topic string, recent *recent) {
	consumer, err := c.Consumer(ctx, topic, client.ConsumerConfig{From: client.End(), Follow: true, ReadAheadBytes: tailReadAheadBytes})
	if err != nil {
		return
	}
	defer consumer.Close()
	for at := consumer.Cursor(); ; {
		t.publish(at)
		s := &step{page: defaultPage()}
		for s.empty() || consumer.Buffered() && !s.full() {
			d, err := consumer.Next(ctx)
			if err != nil {
				return
			}
			s.add(d)
		}
		s.to = consumer.Cursor()
		recent.add(origin{t, at}, s)
		at = s.to
	}
}

// publish announces a new end or, with no cursor, that the tail is lost.
func (t *tail) publish(text string) {
	end, err := cursor.Parse(text)
	t.mu.Lock()
	t.text, t.end, t.lost = text, end, err != nil
	t.mu.Unlock()
	t.moved.Raise()
}

// await waits until there may be records after a cursor, and returns the end to read up to.
// That is empty if the tail is of no more use. It reports false at the deadline, or when ctx ends.
func (t *tail) await(ctx context.Context, after string, deadline time.Time) (end string, grown bool) {
	position, _ := cursor.Parse(after) // a consumer has made it
	for time.Now().Before(deadline) {
		moved := t.moved.Next()
		t.mu.Lock()
		text, end, lost := t.text, t.end, t.lost
		t.mu.Unlock()
		switch {
		case lost || text != "" && end.Topic != position.Topic:
			return "", true
		case !position.Marks.Reaches(end.Marks):
			return text, true
		case !notify.Wait(ctx, moved, time.Until(deadline)):
			return "", false
		}
	}
	return "", false
}
