package check

import (
	"context"
	"time"

	"github.com/braid/braid/internal/notify"
)

// attemptTimeout keeps one call to a node that has hung from using up all the patience.
const attemptTimeout = 15 * time.Second

// Eventually tries condition until it returns nil. Once patience has run out, or ctx has
// ended, it returns the last error instead.
func Eventually(ctx context.Context, patience time.Duration, condition func(context.Context) error) error {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 400*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := condition(attempt)
		cancel()
		if err == nil || time.Now().After(deadline) || !notify.Wait(ctx, nil, pause) {
			return err
		}
	}
}
