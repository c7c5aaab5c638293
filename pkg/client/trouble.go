package client

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/braid/braid/internal/notify"
)

const longestPause = 500 * time.Millisecond

// trouble paces retries. The zero value means that all is well.
type trouble struct {
	since time.Time
	last  error
}

// note records a failure, and returns how long to pause: not at all the first time, and then
// for a fraction of the time that the trouble has lasted.
func (t *trouble) note(err error) time.Duration {
	t.last = err
	if t.since.IsZero() {
		t.since = time.Now()
		return 0
	}
	pause := min(time.Millisecond+time.Since(t.since)/8, longestPause)
	return pause/2 + rand.N(pause/2)
}

// endure notes a failure and pauses. It returns an error once the trouble has outlasted timeout, or ctx has ended.
func (t *trouble) endure(ctx context.Context, err error, timeout time.Duration) error {
	pause := t.note(err)
	if time.Since(t.since) > timeout {
		return gaveUp(timeout, err)
	}
	notify.Wait(ctx, nil, pause)
	return ctx.Err()
}
