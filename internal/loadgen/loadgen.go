// Package loadgen measures a cluster through the Go client: it fills a topic of its own, reads
// it back and deletes it. It must never touch another topic.
package loadgen

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

const (
	// noiseBytes is more than a batch, so that values taken from it in turn do not compress.
	noiseBytes = 4 << 20
	// latencySamples is about how many records are timed.
	latencySamples = 20_000
	cleanUpTimeout = 10 * time.Second
)

// Config describes a run.
type Config struct {
	// Records and Duration both limit the producing.
	Records  uint64
	Duration time.Duration
	// ValueBytes is the size of each value.
	ValueBytes int
	// Keys is how many keys the records take in turn. With 0 they have none.
	Keys uint64
	// Callers each wait for a record before they send the next. With 0, one sends without waiting.
	Callers int
	// Settings are the topic's.
	Settings *logv1.TopicSettings
}

// Rate is how fast values moved.
type Rate struct {
	Records          uint64  `json:"records"`
	Seconds          float64 `json:"seconds"`
	RecordsPerSecond float64 `json:"recordsPerSecond"`
	BytesPerSecond   float64 `json:"bytesPerSecond"`
}

// Result is what a run measured. Latency runs from sending a record to its acknowledgement.
type Result struct {
	Produce   Rate    `json:"produce"`
	Consume   Rate    `json:"consume"`
	P50Millis float64 `json:"p50Millis"`
	P99Millis float64 `json:"p99Millis"`
	MaxMillis float64 `json:"maxMillis"`
}

// Run makes one measurement. It fails unless every record is read back.
func Run(ctx context.Context, c *client.Client, cfg Config) (_ Result, err error) {
	topic := "bench-" + strings.ToLower(cryptorand.Text()[:10])
	if _, err := c.CreateTopic(ctx, topic, cfg.Settings); err != nil {
		return Result{}, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if failure := c.DeleteTopic(ctx, topic); failure != nil {
			err = errors.Join(err, fmt.Errorf("topic %s is left behind, for `braid topic delete`: %w", topic, failure))
		}
	}()
	l := &load{Config: cfg, producer: c.Producer(topic, client.ProducerConfig{}), noise: make([]byte, noiseBytes+cfg.ValueBytes)}
	_, _ = rand.NewChaCha8([32]byte{}).Read(l.noise) // it cannot fail

	began := time.Now()
	if err := l.produce(ctx); err != nil {
		return Result{}, err
	}
	result := Result{Produce: l.rate(l.producer.Stored(), began)}
	slices.Sort(l.latencies)
	result.P50Millis, result.P99Millis, result.MaxMillis = l.quantile(0.5), l.quantile(0.99), l.quantile(1)

	began = time.Now()
	read, err := count(ctx, c, topic)
	if err == nil && read != result.Produce.Records {
		err = fmt.Errorf("%d records were acknowledged, but %d were read back", result.Produce.Records, read)
	}
	result.Consume = l.rate(read, began)
	return result, err
}

type load struct {
	Config
	producer *client.Producer
	noise    []byte
	taken    atomic.Uint64 // records
	late     atomic.Bool

	mu        sync.Mutex
	latencies []time.Duration
	failure   error
}

func (l *load) produce(ctx context.Context) error {
	defer time.AfterFunc(l.Duration, func() { l.late.Store(true) }).Stop()
	callers, calling := errgroup.WithContext(ctx)
	for range max(l.Callers, 1) {
		callers.Go(func() error { return l.call(calling) })
	}
	if err := callers.Wait(); err != nil {
		return err
	}
	if err := l.producer.Flush(ctx); err != nil {
		return err
	}
	return l.failure
}

// call sends records until there have been enough. The first one goes however late it is.
func (l *load) call(ctx context.Context) error {
	key, stride := make([]byte, 8), min(l.Records/latencySamples+1, 100)
	for {
		n := l.taken.Add(1) - 1
		if n >= l.Records || n > 0 && l.late.Load() {
			return nil
		}
		r := client.Record{Value: l.noise[n*uint64(l.ValueBytes)%noiseBytes:][:l.ValueBytes]}
		if l.Keys > 0 {
			r.Key = binary.BigEndian.AppendUint64(key[:0], n%l.Keys)
		}
		var err error
		switch {
		case l.Callers > 0:
			done := l.timer()
			err = l.producer.Produce(ctx, r)
			done(err)
		case n%stride == 0:
			err = l.producer.SendFunc(ctx, r, l.timer())
		default:
			err = l.producer.Send(ctx, r)
		}
		if err != nil {
			return err
		}
	}
}

// timer starts timing a record, and returns the function to call with its outcome.
func (l *load) timer() func(error) {
	began := time.Now()
	return func(err error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.latencies = append(l.latencies, time.Since(began)); err != nil {
			l.failure = err
		}
	}
}

func (l *load) quantile(q float64) float64 {
	return l.latencies[int(q*float64(len(l.latencies)-1))].Seconds() * 1000
}

func (l *load) rate(records uint64, began time.Time) Rate {
	seconds := time.Since(began).Seconds()
	perSecond := float64(records) / seconds
	return Rate{records, seconds, perSecond, perSecond * float64(l.ValueBytes)}
}

func count(ctx context.Context, c *client.Client, topic string) (uint64, error) {
	consumer, err := c.Consumer(ctx, topic, client.ConsumerConfig{})
	if err != nil {
		return 0, err
	}
	defer consumer.Close()
	for read := uint64(0); ; read++ {
		if _, err := consumer.Next(ctx); errors.Is(err, io.EOF) {
			return read, nil
		} else if err != nil {
			return read, err
		}
	}
}
