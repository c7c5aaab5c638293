package notify

import (
	"context"
	"time"
)

// Turns lets a few jobs run at a time, in the order in which they came. A job that overstays its
// turn goes on but counts no longer, so that stuck ones do not hold up the rest.
type Turns struct {
	taken  chan struct{} // holds a token for each
	length time.Duration
}

// NewTurns returns turns of one length, of which atOnce may be taken together.
func NewTurns(atOnce int, length time.Duration) Turns {
	return Turns{make(chan struct{}, atOnce), length}
}

// Do waits for a turn and runs job in it, unless ctx ends first.
func (t Turns) Do(ctx context.Context, job func() error) error {
	select {
	case t.taken <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	overdue := time.AfterFunc(t.length, func() { <-t.taken })
	defer func() {
		if overdue.Stop() {
			<-t.taken
		}
	}()
	return job()
}
