package schedule_test

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/braid/braid/test/sim/schedule"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 36, "how many seeds to run")
)

func TestNoScheduleBreaksAGuarantee(t *testing.T) {
	debug.SetGCPercent(400) // the live heap is tiny, so the default collects all the time
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			schedule.Run(t, seed)
			// A sync.Pool keeps its owner, and so a whole cluster, for two collections. Left to the
			// pacer, these would come ever more seldom.
			runtime.GC()
		})
	}
}
