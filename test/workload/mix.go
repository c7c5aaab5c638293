package workload

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/braid/braid/internal/notify"
)

// Mix is the clients that work on one topic.
type Mix struct {
	Topic string
	// Producers use the Go client, and PlainProducers the plain API with sequences.
	Producers, PlainProducers int
	// Tailers follow the topic. Scanners read it from its start again and again, through either API.
	Tailers, Scanners int
	// Pause is the mean time between a producer's sends, each of a few records.
	Pause time.Duration
}

// Start sets clients to work until Stop. Whatever faults there are, none may be shown an error.
func (w *Workload) Start(mix Mix) {
	w.used.Store(mix.Topic, true)
	for range mix.Producers {
		p := w.newProducer(mix.Topic)
		w.repeat(mix.Pause, func(ctx context.Context, rng *rand.Rand) error {
			p.send(ctx, rng, 1+rng.IntN(4), &w.loops, w.fail)
			return nil
		})
	}
	for range mix.PlainProducers {
		p := &plainProducer{Workload: w, topic: mix.Topic, name: w.newName("plain")}
		w.repeat(mix.Pause, func(ctx context.Context, rng *rand.Rand) error { return p.produce(ctx, rng, 1+rng.IntN(4)) })
	}
	for range mix.Tailers {
		w.startTailer(mix.Topic)
	}
	for range mix.Scanners {
		w.repeat(time.Second, func(ctx context.Context, rng *rand.Rand) error { return w.scanAndRest(ctx, rng, mix.Topic) })
	}
}

// scanAndRest rests longer as the topic grows, which keeps the scans' share of the history bounded.
func (w *Workload) scanAndRest(ctx context.Context, rng *rand.Rand, topic string) (err error) {
	var count int
	if rng.IntN(2) == 0 {
		count, err = w.scanPlain(ctx, rng, topic)
	} else {
		records, scanErr := w.ReadAll(ctx, topic)
		count, err = len(records), scanErr
	}
	notify.Wait(w.stopping, nil, time.Duration(count)*5*time.Millisecond)
	if expired(err) {
		return nil
	}
	return err
}
