package segment

import (
	"context"
	"sync"

	"github.com/braid/braid/internal/notify"
)

// Outbox gathers the answers for one stream in messages of type M. It has no timer: whatever
// gathers during a send goes in the next. It is safe for concurrent use.
type Outbox[M any] struct {
	ready  notify.Signal
	cancel context.CancelFunc
	sender sync.WaitGroup

	mu   sync.Mutex
	next *M
}

// NewOutbox starts sending. The context that it returns ends once answers can no longer be sent.
func NewOutbox[M any](ctx context.Context, send func(*M) error) (*Outbox[M], context.Context) {
	o := &Outbox[M]{ready: notify.NewSignal()}
	ctx, o.cancel = context.WithCancel(ctx)
	o.sender.Go(func() {
		defer o.cancel()
		for {
			select {
			case <-o.ready:
			case <-ctx.Done():
				return
			}
			if m := o.take(); m != nil && send(m) != nil {
				return
			}
		}
	})
	return o, ctx
}

// Add has put write in the next message. It never blocks.
func (o *Outbox[M]) Add(put func(*M)) {
	o.mu.Lock()
	if o.next == nil {
		o.next = new(M)
	}
	put(o.next)
	o.mu.Unlock()
	o.ready.Raise()
}

func (o *Outbox[M]) take() *M {
	o.mu.Lock()
	defer o.mu.Unlock()
	m := o.next
	o.next = nil
	return m
}

// Close waits for the send under way. Nothing is sent after it.
func (o *Outbox[M]) Close() {
	o.cancel()
	o.sender.Wait()
}
