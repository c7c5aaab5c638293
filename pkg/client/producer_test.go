package client_test

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/test/sim"
)

// watchAppends collects the appends that reach any node from now on.
func (r *rig) watchAppends() func() []*logv1.Append {
	var (
		mu      sync.Mutex
		appends []*logv1.Append
	)
	r.Intercept(sim.Requests(logv1connect.BatchServiceAppendProcedure), func(_ context.Context, m sim.Message) error {
		mu.Lock()
		defer mu.Unlock()
		for _, a := range m.Body.(*logv1.AppendRequest).GetAppends() {
			appends = append(appends, &logv1.Append{Batch: bytes.Clone(a.GetBatch()), Traceparent: a.GetTraceparent()})
		}
		return nil
	})
	return func() []*logv1.Append {
		mu.Lock()
		defer mu.Unlock()
		return appends
	}
}

func TestRecordsComeBackAsTheyWereProduced(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		stamp := time.Unix(1, 2)
		records := []client.Record{
			{},
			{Key: []byte{0xff, 0}, Value: []byte("\r\n"), Timestamp: stamp, Headers: []client.Header{{Name: "a", Value: []byte{1}}, {Name: "a"}}},
			{Value: bytes.Repeat([]byte("x"), record.MaxRecordBytes)},
		}
		for _, compress := range []bool{false, true} {
			consumer := r.consumer(r.client, client.ConsumerConfig{From: client.End(), Follow: true})
			require.NoError(t, r.client.Producer(topic, client.ProducerConfig{Compress: compress}).Produce(r.ctx, records...))
			for i, d := range r.take(consumer, len(records)) {
				want := records[i]
				if want.Timestamp.IsZero() {
					want.Timestamp = d.AppendTime
				}
				require.True(t, assert.ObjectsAreEqual(want, d.Record), "record %d, compressed: %t", i, compress)
				require.WithinDuration(t, time.Now(), d.AppendTime, time.Minute)
			}
			consumer.Close()
		}
		require.Less(t, r.Describe(topic).GetBytes(), uint64(record.MaxRecordBytes+1<<20), "the second copy is compressed")
	})
}

func TestConcurrentCallersShareBatches(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p, appends := r.producer(), r.watchAppends()
		var callers sync.WaitGroup
		for key := range keys {
			callers.Go(func() {
				for n := key; n < 20*keys; n += keys {
					assert.NoError(t, p.Produce(r.ctx, counted(n)))
				}
			})
		}
		callers.Wait()
		require.Less(t, len(appends()), 3*20)
		requireCounted(t, r.readAll(), 20*keys)
	})
}

func TestProducingGoesOnThroughSplitsMergesAndRolls(t *testing.T) {
	simulate(t, sim.Config{SegmentBytes: 2 << 10}, func(t *testing.T, r *rig) {
		p, appends := r.producer(), r.watchAppends()
		follower := r.consumer(r.client, client.ConsumerConfig{Follow: true})
		var outcomes []client.Delivery
		sent := 0
		for _, reshape := range []func(){r.split, r.split, r.split, r.merge, r.split, r.merge, r.merge, r.merge} {
			var reshaping sync.WaitGroup
			reshaping.Go(reshape)
			for end := sent + 200; sent < end; sent++ {
				record := counted(sent)
				require.NoError(t, p.SendFunc(r.ctx, record, func(err error) {
					assert.NoError(t, err)
					outcomes = append(outcomes, client.Delivery{Record: record})
				}))
				time.Sleep(100 * time.Microsecond)
			}
			reshaping.Wait()
		}
		require.NoError(t, p.Flush(r.ctx))
		requireCounted(t, outcomes, sent)
		requireCounted(t, r.take(follower, sent), sent)
		requireCounted(t, r.readAll(), sent)

		require.NoError(t, p.Produce(r.ctx, countedFrom(0, 100)...))
		require.NoError(t, p.Produce(r.ctx, countedFrom(0, 100)...))
		all := appends()
		require.Equal(t, keyspace.All(), record.Batch(all[len(all)-1].GetBatch()).Origin().Span, "the lanes have merged again")
	})
}

func TestKeylessRecordsGoToOneRangeUnlessSpread(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		r.split()
		for spread, want := range map[bool]int{false: 1, true: 2} {
			from, err := r.client.Seek(r.ctx, topic, client.End())
			require.NoError(t, err)
			p := r.client.Producer(topic, client.ProducerConfig{Spread: spread})
			for range 40 {
				require.NoError(t, p.Produce(r.ctx, client.Record{}, client.Record{}))
			}
			ranges := map[uint64]bool{}
			for _, d := range r.take(r.consumer(r.client, client.ConsumerConfig{From: client.AtCursor(from)}), -1) {
				ranges[d.Range] = true
			}
			require.Len(t, ranges, want)
		}
	})
}

func TestManyTopicsShareOneStreamPerPrimary(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		var calls atomic.Int32
		c := r.dial(client.Config{Interceptors: []connect.ClientInterceptor{func(next connect.ClientFunc) connect.ClientFunc {
			return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
				if spec.Procedure == logv1connect.BatchServiceAppendProcedure {
					calls.Add(1)
				}
				return next(ctx, spec)
			}
		}}})
		var topics sync.WaitGroup
		for i := range 50 {
			topics.Go(func() {
				name := fmt.Sprint("many.", i)
				_, err := c.CreateTopic(r.ctx, name, nil)
				assert.NoError(t, err)
				assert.NoError(t, c.Producer(name, client.ProducerConfig{}).Produce(r.ctx, counted(i)))
			})
		}
		topics.Wait()
		require.EqualValues(t, 2, calls.Load(), "one probe and one stream")
		listed, err := c.ListTopics(r.ctx, "many.")
		require.NoError(t, err)
		require.Len(t, listed, 50)
	})
}

func TestFullBufferPushesBack(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p := r.dial(client.Config{BufferBytes: 40 << 10}).Producer(topic, client.ProducerConfig{})
		held := r.Hold(sim.Replies(logv1connect.BatchServiceAppendProcedure))
		ctx, cancel := context.WithTimeout(r.ctx, time.Second)
		defer cancel()
		taken, value := 0, client.Record{Value: make([]byte, 1<<10)}
		for ; p.Send(ctx, value) == nil; taken++ {
			require.LessOrEqual(t, taken, 10)
		}
		requireFailure(t, p.Send(ctx, value), logv1.Reason_REASON_UNSPECIFIED, false)

		held.Lift()
		require.NoError(t, p.Send(r.ctx, value))
		require.NoError(t, p.Flush(r.ctx))
		require.Len(t, r.readAll(), taken+1)
	})
}

func TestFailureOfASentRecordStopsSendingUntilFlushReportsIt(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		p := r.client.Producer("later", client.ProducerConfig{})
		require.NoError(t, p.Send(r.ctx, counted(0)))
		requireFailure(t, p.Produce(r.ctx, counted(1)), logv1.Reason_REASON_UNKNOWN_TOPIC, false)
		r.CreateTopic("later", 1)

		requireFailure(t, p.Send(r.ctx, counted(2)), logv1.Reason_REASON_UNKNOWN_TOPIC, false)
		require.ErrorContains(t, p.Flush(r.ctx), "braid topic create later")
		require.NoError(t, p.Send(r.ctx, counted(3)))
		require.NoError(t, p.Flush(r.ctx))
		require.EqualValues(t, 1, p.Stored())
	})
}

func TestOversizedRecordIsRefusedWithItsWholeCall(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		err := r.producer().Produce(r.ctx, counted(0), client.Record{Value: make([]byte, record.MaxRecordBytes+1)})
		require.ErrorIs(t, err, record.ErrTooLarge)
		require.ErrorContains(t, err, "records[1]")
		require.Equal(t, connect.CodeInvalidArgument, connect.CodeOf(err))
		require.Empty(t, r.readAll())
	})
}

func TestIdleProducerGoesOnInARecreatedTopic(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p := r.producer()
		require.NoError(t, p.Produce(r.ctx, counted(5)))
		require.NoError(t, r.client.DeleteTopic(r.ctx, topic))
		_, err := r.client.CreateTopic(r.ctx, topic, nil)
		require.NoError(t, err)
		require.NoError(t, p.Produce(r.ctx, counted(0)))
		requireCounted(t, r.readAll(), 1)
	})
}

func TestBatchCarriesTheTraceOfItsSampledRecord(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		ctx, parent := provider.Tracer("test").Start(r.ctx, "checkout")
		appends := r.watchAppends()
		require.NoError(t, r.dial(client.Config{TracerProvider: provider}).Producer(topic, client.ProducerConfig{}).Produce(ctx, counted(0)))
		require.NoError(t, r.producer().Produce(r.ctx, counted(1)))

		require.Len(t, spans.Ended(), 1)
		span := spans.Ended()[0]
		require.Equal(t, parent.SpanContext(), span.Parent())
		require.Contains(t, appends()[0].GetTraceparent(), span.SpanContext().SpanID().String())
		require.Empty(t, appends()[1].GetTraceparent())
	})
}
