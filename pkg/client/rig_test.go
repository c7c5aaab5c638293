package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/test/sim"
)

const (
	topic = "orders"
	keys  = 23
)

// rig is a simulated cluster with one topic, and a client of it.
type rig struct {
	*sim.Cluster
	t      *testing.T
	ctx    context.Context
	client *client.Client
}

func simulate(t *testing.T, cfg sim.Config, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	if cfg.SegmentBytes == 0 {
		cfg.SegmentBytes = 64 << 20
	}
	sim.Run(t, cfg, func(t *testing.T, c *sim.Cluster) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		r := &rig{Cluster: c, t: t, ctx: ctx}
		r.client = r.dial(client.Config{})
		_, err := r.client.CreateTopic(ctx, topic, nil)
		require.NoError(t, err)
		test(t, r)
	})
}

func (r *rig) dial(cfg client.Config) *client.Client {
	if cfg.Addrs == nil {
		cfg.Addrs = r.Addrs()
	}
	if cfg.Network == nil {
		cfg.Network = r.Net.Host(sim.ClientHost)
	}
	c, err := client.New(cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) producer() *client.Producer { return r.client.Producer(topic, client.ProducerConfig{}) }

// primary leads the topic's newest segment.
func (r *rig) primary() *sim.Node {
	segments := r.Describe(topic).GetSegments()
	return r.NodesOf(segments[len(segments)-1])[0]
}

func (r *rig) split() {
	_, err := r.client.SplitRange(r.ctx, topic, 0)
	require.NoError(r.t, err)
}

func (r *rig) merge() {
	_, err := r.client.MergeRanges(r.ctx, topic, 0)
	require.NoError(r.t, err)
}

// counted is the record with number n. Those that share a key differ by a multiple of keys.
func counted(n int) client.Record {
	r := client.Record{Value: []byte(strconv.Itoa(n))}
	if n%keys != 0 {
		r.Key = fmt.Appendf(nil, "key-%d", n%keys)
	}
	return r
}

func countedFrom(first, end int) (records []client.Record) {
	for n := first; n < end; n++ {
		records = append(records, counted(n))
	}
	return records
}

// send queues counted records, and does not wait for them.
func (r *rig) send(p *client.Producer, first, end int) {
	for n := first; n < end; n++ {
		require.NoError(r.t, p.Send(r.ctx, counted(n)))
	}
}

func (r *rig) consumer(c *client.Client, cfg client.ConsumerConfig) *client.Consumer {
	consumer, err := c.Consumer(r.ctx, topic, cfg)
	require.NoError(r.t, err)
	r.t.Cleanup(consumer.Close)
	return consumer
}

// take reads up to count records, or with a negative count to the end.
func (r *rig) take(consumer *client.Consumer, count int) (deliveries []client.Delivery) {
	for len(deliveries) != count {
		d, err := consumer.Next(r.ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(r.t, err)
		deliveries = append(deliveries, *d)
	}
	return deliveries
}

func (r *rig) readAll() []client.Delivery {
	return r.take(r.consumer(r.client, client.ConsumerConfig{}), -1)
}

// requireCounted demands the counted records below count, once each and in order for each key.
func requireCounted(t *testing.T, deliveries []client.Delivery, count int) {
	t.Helper()
	var seen [keys]int
	for _, d := range deliveries {
		n, err := strconv.Atoi(string(d.Value))
		require.NoError(t, err)
		require.Equal(t, seen[n%keys]*keys+n%keys, n, "the next record of key %q", d.Key)
		seen[n%keys]++
	}
	require.Equal(t, count, len(deliveries))
}

// requireFailure returns the indexes of the records that were stored all the same.
func requireFailure(t *testing.T, err error, reason logv1.Reason, inDoubt bool) []int {
	t.Helper()
	failure, ok := errors.AsType[*client.ProduceError](err)
	require.True(t, ok, "%v is not a ProduceError", err)
	require.Equal(t, reason, client.Reason(err), "%v", err)
	require.Equal(t, inDoubt, failure.InDoubt, "%v", err)
	return failure.Stored
}
