package client_test

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/test/sim"
)

func TestBacklogAcrossSplitsAndAMergeIsReadInOrderFromAnyCursor(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		p := r.producer()
		for i, reshape := range []func(){r.split, r.split, r.merge, func() {}} {
			require.NoError(t, p.Produce(r.ctx, countedFrom(50*i, 50*i+50)...))
			reshape()
		}
		consumer := r.consumer(r.client, client.ConsumerConfig{})
		var read []client.Delivery
		for len(read) < 200 {
			rest := r.take(r.consumer(r.client, client.ConsumerConfig{From: client.AtCursor(consumer.Cursor())}), -1)
			requireCounted(t, append(slices.Clip(read), rest...), 200)
			read = append(read, r.take(consumer, 7)...)
		}
		requireCounted(t, read, 200)
	})
}

func TestConsumerBeginsAndStopsWhereItIsTold(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		p := r.producer()
		require.Empty(t, r.readAll())
		require.NoError(t, p.Produce(r.ctx, countedFrom(0, 10)...))
		time.Sleep(time.Second)
		middle, early := time.Now(), r.consumer(r.client, client.ConsumerConfig{})
		atEnd := r.consumer(r.client, client.ConsumerConfig{From: client.End(), Follow: true})
		r.split()
		require.NoError(t, p.Produce(r.ctx, countedFrom(10, 30)...))

		first := r.take(early, -1)
		requireCounted(t, first, 10)
		_, err := early.Next(r.ctx)
		require.ErrorIs(t, err, io.EOF)
		requireCounted(t, r.take(r.consumer(r.client, client.ConsumerConfig{Until: early.Cursor()}), -1), 10)
		requireCounted(t, append(first, r.take(atEnd, 20)...), 30)
		requireCounted(t, append(first, r.take(r.consumer(r.client, client.ConsumerConfig{From: client.AtTime(middle)}), -1)...), 30)
	})
}

func TestUnusableCursorIsAnErrorThatNamesTheCause(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1, SegmentBytes: 1 << 10}, func(t *testing.T, r *rig) {
		refused := func(text string, reason logv1.Reason, cause string) {
			t.Helper()
			for _, follow := range []bool{false, true} {
				_, err := r.client.Consumer(r.ctx, topic, client.ConsumerConfig{From: client.AtCursor(text), Follow: follow})
				require.ErrorContains(t, err, cause)
				require.Equal(t, reason, client.Reason(err))
			}
		}
		start, err := r.client.Seek(r.ctx, topic, client.Start())
		require.NoError(t, err)
		p := r.producer()
		for n := 0; n < 1000; n += 100 {
			require.NoError(t, p.Produce(r.ctx, countedFrom(n, n+100)...))
		}
		require.NoError(t, p.Produce(r.ctx, counted(1000)))
		refused(start[1:], logv1.Reason_REASON_BAD_CURSOR, "garbled")

		ahead, err := cursor.Parse(start)
		require.NoError(t, err)
		ahead.Marks = ahead.Marks.Raise(keyspace.All(), 5000)
		refused(ahead.String(), logv1.Reason_REASON_BAD_CURSOR, "older backup")

		r.CreateTopic("other", 1)
		foreign, err := r.client.Seek(r.ctx, "other", client.Start())
		require.NoError(t, err)
		refused(foreign, logv1.Reason_REASON_BAD_CURSOR, "another topic")

		_, err = r.client.UpdateTopic(r.ctx, topic, &logv1.TopicSettings{RetentionBytes: new(uint64(2 << 10))})
		require.NoError(t, err)
		for r.Describe(topic).GetRanges()[0].GetStart() == 0 {
			require.NoError(t, r.ctx.Err())
			time.Sleep(time.Second)
		}
		refused(start, logv1.Reason_REASON_CURSOR_EXPIRED, "retention")

		require.NoError(t, r.client.DeleteTopic(r.ctx, topic))
		_, err = r.client.CreateTopic(r.ctx, topic, nil)
		require.NoError(t, err)
		refused(start, logv1.Reason_REASON_BAD_CURSOR, "was deleted")
	})
}

func TestFollowerOfADeletedTopicIsTold(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		follower := r.consumer(r.client, client.ConsumerConfig{Follow: true})
		require.NoError(t, r.producer().Produce(r.ctx, counted(0)))
		r.take(follower, 1)
		require.NoError(t, r.client.DeleteTopic(r.ctx, topic))
		_, err := follower.Next(r.ctx)
		require.Equal(t, logv1.Reason_REASON_UNKNOWN_TOPIC, client.Reason(err), "%v", err)
	})
}

func TestBatchesDamagedOnTheWayAreReadFromAnotherReplica(t *testing.T) {
	simulate(t, sim.Config{}, func(t *testing.T, r *rig) {
		require.NoError(t, r.producer().Produce(r.ctx, countedFrom(0, 50)...))
		damage := r.Intercept(sim.Replies(logv1connect.BatchServiceReadProcedure, r.primary()), func(_ context.Context, m sim.Message) error {
			batches := m.Body.(*logv1.ReadResponse).GetBatches()
			batches[len(batches)-2] ^= 1
			return nil
		})
		requireCounted(t, r.readAll(), 50)
		require.Equal(t, 1, damage.Hits())
	})
}

func TestConsumerReadsFromItsOwnZone(t *testing.T) {
	zones := func(cfg *node.Config) { cfg.Attributes = map[string]string{"zone": cfg.Name} }
	simulate(t, sim.Config{Tune: zones}, func(t *testing.T, r *rig) {
		p := r.producer()
		require.NoError(t, p.Produce(r.ctx, countedFrom(0, 10)...))
		r.split()
		require.NoError(t, p.Produce(r.ctx, countedFrom(10, 50)...))
		time.Sleep(5 * time.Second) // for every copy to be confirmed
		for _, near := range r.Nodes() {
			far := r.Drop(sim.Requests(logv1connect.BatchServiceReadProcedure, r.Others(near)...))
			requireCounted(t, r.take(r.consumer(r.dial(client.Config{Zone: near.Name}), client.ConsumerConfig{}), -1), 50)
			require.Zero(t, far.Hits())
			far.Lift()
		}
	})
}

func TestStalledConsumerOfManyRangesReadsOnlySoFarAhead(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		_, err := r.client.UpdateTopic(r.ctx, topic, &logv1.TopicSettings{MinRanges: new(uint32(8))})
		require.NoError(t, err)
		for r.Describe(topic).GetTopic().GetRanges() < 8 {
			time.Sleep(time.Second)
		}
		var served atomic.Int64
		r.Intercept(sim.Replies(logv1connect.BatchServiceReadProcedure), func(_ context.Context, m sim.Message) error {
			served.Add(int64(len(m.Body.(*logv1.ReadResponse).GetBatches())))
			return nil
		})
		follower, p := r.consumer(r.client, client.ConsumerConfig{Follow: true, ReadAheadBytes: 4 << 10}), r.producer()
		for n := 0; n < 20_000; n += 400 {
			require.NoError(t, p.Produce(r.ctx, countedFrom(n, n+400)...))
		}
		require.Less(t, served.Load(), int64(r.Describe(topic).GetBytes()/5))
		requireCounted(t, r.take(follower, 20_000), 20_000)
	})
}

func TestConsumerGoesOnAfterAnOutageThatOutlastsItsTimeout(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		follower, p := r.consumer(r.dial(client.Config{Timeout: time.Second}), client.ConsumerConfig{Follow: true}), r.producer()
		require.NoError(t, p.Produce(r.ctx, countedFrom(0, 10)...))
		read := r.take(follower, 10)
		r.Node("n1").Kill()
		_, err := follower.Next(r.ctx)
		require.ErrorContains(t, err, "gave up")

		require.NoError(t, r.Node("n1").Start())
		require.NoError(t, p.Produce(r.ctx, countedFrom(10, 20)...))
		requireCounted(t, append(read, r.take(follower, 10)...), 20)
	})
}
