package workload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/test/check"
)

// ReadAll reads a topic from its start to its present end through the Go client.
func (w *Workload) ReadAll(ctx context.Context, topic string) ([]check.Record, error) {
	return w.scan(ctx, topic, false)
}

func (w *Workload) scan(ctx context.Context, topic string, final bool) (records []check.Record, err error) {
	read := w.History.BeginRead(topic, w.newName("scan"))
	w.used.Store(topic, true)
	err = w.consume(ctx, read, client.ConsumerConfig{}, func(record check.Record) { records = append(records, record) })
	if !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", read, err)
	}
	w.History.ReachEnd(read, final)
	return records, nil
}

// consume reads until it gets an error, which is io.EOF at the end.
func (w *Workload) consume(ctx context.Context, read *check.Read, cfg client.ConsumerConfig, each func(check.Record)) error {
	consumer, err := w.Client.Consumer(ctx, read.Topic, cfg)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for {
		delivery, err := consumer.Next(ctx)
		if err != nil {
			return err
		}
		record := received(delivery.Key, delivery.Value)
		w.History.Receive(read, record)
		each(record)
	}
}

// scanPlain reads a topic to its end through LogService, each page from the cursor of the last.
func (w *Workload) scanPlain(ctx context.Context, rng *rand.Rand, topic string) (records int, err error) {
	read, req := w.History.BeginRead(topic, w.newName("fetch")), &logv1.FetchRequest{Topic: topic}
	for {
		var res *logv1.FetchResponse
		req.MaxRecords = uint32(records/2) + 1 + rng.Uint32N(100)
		err := w.callAnyNode(ctx, rng, func(ctx context.Context, log logv1connect.LogServiceClient) (err error) {
			res, err = log.Fetch(ctx, req)
			return err
		})
		if err != nil {
			return records, fmt.Errorf("%s: %w", read, err)
		}
		if len(res.GetRecords()) == 0 {
			w.History.ReachEnd(read, false)
			return records, nil
		}
		for _, record := range res.GetRecords() {
			w.History.Receive(read, received(record.GetKey(), record.GetValue()))
		}
		records, req.Cursor = records+len(res.GetRecords()), res.GetCursor()
		// Writers could keep a reader from ever meeting the end.
		if len(res.GetRecords()) < int(req.GetMaxRecords()) && rng.IntN(2) == 0 {
			return records, nil
		}
	}
}

// tailer follows a topic for as long as the workload lasts.
type tailer struct {
	topic     string
	records   atomic.Int64
	overtaken atomic.Bool // by retention, so it has not had everything
}

func (w *Workload) startTailer(topic string) {
	t := &tailer{topic: topic}
	w.mu.Lock()
	w.tailers = append(w.tailers, t)
	w.mu.Unlock()
	w.tasks.Go(func(ctx context.Context) {
		for {
			read := w.History.BeginRead(topic, w.newName("tail"))
			err := w.consume(ctx, read, client.ConsumerConfig{Follow: true}, func(check.Record) { t.records.Add(1) })
			if ctx.Err() != nil {
				return
			}
			if t.overtaken.Store(true); !expired(err) {
				w.fail(fmt.Errorf("%s: %w", read, err))
				return
			}
		}
	})
}

// tailersHave fails unless the tailers of a topic have caught up with a read of so many records.
func (w *Workload) tailersHave(topic string, records int) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.tailers {
		if has := int(t.records.Load()); t.topic == topic && has < records && !t.overtaken.Load() {
			return fmt.Errorf("a tailer of %s is stuck at %d of %d records", topic, has, records)
		}
	}
	return nil
}

func expired(err error) bool { return client.Reason(err) == logv1.Reason_REASON_CURSOR_EXPIRED }
