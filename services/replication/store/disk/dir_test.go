package disk_test

import (
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/services/replication/store/disk"
)

func TestCallersShareOnlyASyncOfTheDirectoryThatBeginsAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var armed atomic.Bool
		verdicts, results := make(chan error), make(chan error)
		d, err := disk.Open(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileSync && armed.Load() {
				return <-verdicts
			}
			return nil
		})), noop.Meter{}, "store")
		require.NoError(t, err)
		armed.Store(true)
		for range 3 {
			go func() { results <- d.SyncDir("store") }()
			synctest.Wait()
		}
		verdicts <- nil
		require.NoError(t, <-results)
		verdicts <- syscall.EIO
		require.ErrorIs(t, <-results, syscall.EIO)
		require.ErrorIs(t, <-results, syscall.EIO)
	})
}
