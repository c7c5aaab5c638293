package e2e

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/test/proc"
)

func benchTopic(b *testing.B, ranges uint32) *client.Client {
	c := connectTo(b, proc.Build(b).Cluster(3))
	_, err := c.CreateTopic(b.Context(), "orders", &logv1.TopicSettings{MinRanges: &ranges})
	require.NoError(b, err)
	return c
}

// keepProducing writes one record to each of some keys at a time, and tells how long each round took.
func keepProducing(b *testing.B, c *client.Client, keys int, took func(time.Duration)) {
	var producing sync.WaitGroup
	b.Cleanup(producing.Wait)
	records := make([]client.Record, keys)
	for i := range records {
		records[i] = client.Record{Key: fmt.Append(nil, i), Value: make([]byte, 100)}
	}
	producing.Go(func() {
		for producer := c.Producer("orders", client.ProducerConfig{}); ; {
			began := time.Now()
			if err := producer.Produce(b.Context(), records...); err != nil {
				if b.Context().Err() == nil {
					b.Error(err)
				}
				return
			}
			took(time.Since(began))
		}
	})
}

func reportSpread(b *testing.B, name string, samples []time.Duration) {
	slices.Sort(samples)
	b.ReportMetric(samples[len(samples)/2].Seconds()*1000, name+"-p50-ms")
	b.ReportMetric(samples[len(samples)-1].Seconds()*1000, name+"-max-ms")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkSplitPause reports the longest that a producer waits for its records across a split of their range.
func BenchmarkSplitPause(b *testing.B) {
	c := benchTopic(b, 1)
	var (
		longest atomic.Int64
		rounds  = make(chan struct{})
		pauses  []time.Duration
	)
	keepProducing(b, c, 16, func(took time.Duration) {
		longest.Store(max(longest.Load(), int64(took)))
		select {
		case rounds <- struct{}{}:
		default:
		}
	})
	flow := func() {
		for range 3 {
			<-rounds
		}
	}
	for b.Loop() {
		flow()
		longest.Store(0)
		_, err := c.SplitRange(b.Context(), "orders", 0)
		require.NoError(b, err)
		flow()
		pauses = append(pauses, time.Duration(longest.Load()))
		_, err = c.MergeRanges(b.Context(), "orders", 0)
		require.NoError(b, err)
	}
	reportSpread(b, "pause", pauses)
}

// reader is a member that remembers the ranges that it has had a record from.
type reader struct {
	ranges sync.Map
	leave  func()
}

func startReader(b *testing.B, c *client.Client) *reader {
	ctx, cancel := context.WithCancel(b.Context())
	done := make(chan error, 1)
	r := &reader{leave: sync.OnceFunc(func() { cancel(); require.ErrorIs(b, <-done, context.Canceled) })}
	b.Cleanup(r.leave)
	go func() {
		done <- c.ConsumeGroup(ctx, "orders", "billing", client.MemberConfig{}, func(_ context.Context, d *client.Delivery) error {
			r.ranges.Store(d.Range, true)
			return nil
		})
	}()
	return r
}

func (r *reader) await(b *testing.B, ranges int) {
	for deadline := time.Now().Add(proc.Patience); ; time.Sleep(time.Millisecond) {
		count := 0
		for range r.ranges.Range {
			count++
		}
		if count >= ranges {
			return
		}
		require.True(b, time.Now().Before(deadline), "the member reads %d of %d ranges", count, ranges)
	}
}

// BenchmarkGroupSettle reports how long it takes, from a join or a clean leave, until every range
// that moves has delivered a record to its new member.
func BenchmarkGroupSettle(b *testing.B) {
	const ranges = 8
	c := benchTopic(b, ranges)
	keepProducing(b, c, 128, func(time.Duration) {})
	staying := startReader(b, c)
	staying.await(b, ranges)
	var joins, leaves []time.Duration
	for b.Loop() {
		began := time.Now()
		visiting := startReader(b, c)
		visiting.await(b, ranges/2)
		joins = append(joins, time.Since(began))

		staying.ranges.Clear()
		began = time.Now()
		visiting.leave()
		staying.await(b, ranges)
		leaves = append(leaves, time.Since(began))
	}
	reportSpread(b, "join", joins)
	reportSpread(b, "leave", leaves)
}

// BenchmarkCatchUp reads a backlog of small records with a group, and with a plain consumer.
func BenchmarkCatchUp(b *testing.B) {
	const records = 1_000_000
	c := benchTopic(b, 4)
	producer, value := c.Producer("orders", client.ProducerConfig{}), make([]byte, 100)
	for i := range records {
		require.NoError(b, producer.Send(b.Context(), client.Record{Key: fmt.Append(nil, i%1000), Value: value}))
	}
	require.NoError(b, producer.Flush(b.Context()))
	measure := func(name string, read func(b *testing.B) (count int)) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.Equal(b, records, read(b))
			}
			b.ReportMetric(float64(b.N*records)/b.Elapsed().Seconds(), "records/s")
		})
	}
	measure("consumer", func(b *testing.B) (count int) {
		consumer, err := c.Consumer(b.Context(), "orders", client.ConsumerConfig{})
		require.NoError(b, err)
		defer consumer.Close()
		for _, err = consumer.Next(b.Context()); err == nil; _, err = consumer.Next(b.Context()) {
			count++
		}
		require.ErrorIs(b, err, io.EOF)
		return count
	})
	groups := 0
	measure("group", func(b *testing.B) (count int) {
		groups++
		require.NoError(b, c.ConsumeGroup(b.Context(), "orders", fmt.Sprint("g", groups), client.MemberConfig{StopAtEnd: true},
			func(context.Context, *client.Delivery) error { count++; return nil }))
		return count
	})
}
