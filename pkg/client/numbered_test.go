package client_test

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/test/sim"
)

// produceNumbered makes the call from a new client, as a restarted process would.
func (r *rig) produceNumbered(sequence uint64, records ...client.Record) error {
	return r.dial(client.Config{}).Producer(topic, client.ProducerConfig{}).
		ProduceNumbered(r.ctx, client.Number{Producer: "till-7", Sequence: sequence}, records...)
}

func TestNumberedCallIsStoredOnceAcrossSplitsAndMerges(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		for i, reshape := range []func(){r.split, r.split, r.merge, r.merge} {
			require.NoError(t, r.produceNumbered(uint64(i+1), countedFrom(50*i, 50*i+50)...))
			reshape()
			for earlier := range i + 1 {
				require.NoError(t, r.produceNumbered(uint64(earlier+1), countedFrom(50*earlier, 50*earlier+50)...))
			}
		}
		requireCounted(t, r.readAll(), 200)
	})
}

func TestProducerIDReusedAfterARestartIsRefusedNotDropped(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.produceNumbered(2, counted(0)))
		requireFailure(t, r.produceNumbered(2, counted(keys)), logv1.Reason_REASON_SEQUENCE_REUSED, false)
		requireFailure(t, r.produceNumbered(1, counted(keys)), logv1.Reason_REASON_OUT_OF_ORDER, false)
		requireCounted(t, r.readAll(), 1)
	})
}

func TestConcurrentSequencesAreEachStoredOrRefused(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		r.split()
		var (
			calls  sync.WaitGroup
			mu     sync.Mutex
			stored []string
		)
		for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(12) {
			calls.Go(func() {
				records := countedFrom(10*i, 10*i+10)
				indexes := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
				if err := r.produceNumbered(uint64(i+1), records...); err != nil {
					indexes = requireFailure(t, err, logv1.Reason_REASON_OUT_OF_ORDER, false)
				}
				mu.Lock()
				defer mu.Unlock()
				for _, index := range indexes {
					stored = append(stored, strconv.Itoa(10*i+index))
				}
			})
		}
		calls.Wait()
		var read []string
		for _, d := range r.readAll() {
			read = append(read, string(d.Value))
		}
		require.NotEmpty(t, stored)
		require.ElementsMatch(t, stored, read)
	})
}
