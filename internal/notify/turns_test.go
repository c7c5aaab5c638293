package notify_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/notify"
)

func TestAJobWaitsUntilAnotherEndsOrOverstaysItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, start := notify.NewTurns(2, 10*time.Second), time.Now()
		began := make([]time.Duration, 5)
		var jobs sync.WaitGroup
		for i, takes := range []time.Duration{time.Hour, 3 * time.Second, time.Hour, time.Hour, 0} {
			jobs.Go(func() {
				_ = turns.Do(t.Context(), func() error {
					began[i] = time.Since(start)
					time.Sleep(takes)
					return nil
				})
			})
			synctest.Wait()
		}
		jobs.Wait()
		require.Equal(t, []time.Duration{0, 0, 3 * time.Second, 10 * time.Second, 13 * time.Second}, began)
	})
}
