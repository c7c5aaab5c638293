package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/test/check"
)

// producer writes through the Go client, without waiting for one record before the next.
type producer struct {
	*Workload
	topic, name string
	client      *client.Producer
}

func (w *Workload) newProducer(topic string) producer {
	return producer{w, topic, w.newName("go"), w.Client.Producer(topic, client.ProducerConfig{})}
}

// send takes records, each of which is counted in pending until done has had its outcome.
func (p producer) send(ctx context.Context, rng *rand.Rand, records int, pending *sync.WaitGroup, done func(error)) {
	for range records {
		write, value := p.beginWrite(rng, p.topic, p.name)
		pending.Add(1)
		finish := func(err error) {
			defer pending.Done()
			p.History.EndWrite(write, outcome(err))
			done(err)
		}
		if err := p.client.SendFunc(ctx, client.Record{Key: []byte(write.Key), Value: value}, finish); err != nil {
			finish(err)
		}
	}
}

func outcome(err error) check.Outcome {
	if err == nil {
		return check.Acknowledged
	}
	if failure, ok := errors.AsType[*client.ProduceError](err); ok && !failure.InDoubt {
		return check.Refused
	}
	return check.InDoubt
}

// Produce writes records through the Go client, and returns the first failure once all have an outcome.
func (w *Workload) Produce(ctx context.Context, topic string, records int) (first error) {
	var (
		pending sync.WaitGroup
		once    sync.Once
	)
	w.newProducer(topic).send(ctx, w.newRand(), records, &pending, func(err error) {
		if err != nil {
			once.Do(func() { first = err })
		}
	})
	pending.Wait()
	return first
}

// plainProducer writes through LogService with a producer id and sequence, and repeats a call
// through another node until it is answered.
type plainProducer struct {
	*Workload
	topic, name string
	sequence    uint64
}

func (p *plainProducer) produce(ctx context.Context, rng *rand.Rand, records int) error {
	p.sequence++
	req := &logv1.ProduceRequest{Topic: p.topic, ProducerId: p.name, Sequence: p.sequence}
	var writes []*check.Write
	for range records {
		write, value := p.beginWrite(rng, p.topic, p.name)
		writes, req.Records = append(writes, write), append(req.Records, &logv1.Record{Key: []byte(write.Key), Value: value})
	}
	err := p.callAnyNode(ctx, rng, func(ctx context.Context, log logv1connect.LogServiceClient) error {
		_, err := log.Produce(ctx, req)
		req.Retry = true
		return err
	})
	if err != nil {
		return fmt.Errorf("%s, sequence %d: %w", p.name, p.sequence, err)
	}
	for _, write := range writes {
		p.History.EndWrite(write, check.Acknowledged)
	}
	return nil
}

// ProducePlain writes records in one call of the plain API.
func (w *Workload) ProducePlain(ctx context.Context, topic string, records int) error {
	return (&plainProducer{Workload: w, topic: topic, name: w.newName("plain")}).produce(ctx, w.newRand(), records)
}

// callAnyNode repeats a call, each time through the next node, while the error is one of the way there.
func (w *Workload) callAnyNode(ctx context.Context, rng *rand.Rand, call func(context.Context, logv1connect.LogServiceClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, client.DefaultTimeout)
	defer cancel()
	for turn := rng.IntN(len(w.Addrs)); ; turn++ {
		attempt, cancel := context.WithTimeout(ctx, callTimeout)
		err := call(attempt, logv1connect.NewLogServiceClient(w.conn(turn)))
		cancel()
		if err == nil || !passing(err) || !notify.Wait(ctx, nil, retryPause) {
			return err
		}
	}
}

func passing(err error) bool {
	switch connect.CodeOf(err) {
	case connect.CodeUnavailable, connect.CodeDeadlineExceeded:
		return true
	case connect.CodeFailedPrecondition: // a node with a new disk has yet to meet the others
		return client.Reason(err) == logv1.Reason_REASON_NOT_FORMED
	default: // Connect gives a broken connection one of several codes
		return !rpc.Answered(err)
	}
}

// UseAndDelete creates a topic, writes to it and deletes it, so that nodes have copies to remove.
func (w *Workload) UseAndDelete(ctx context.Context) error {
	topic := w.newName("brief")
	if err := w.CallTopic(ctx, w.conn(0), topic, check.Create); err != nil {
		return err
	}
	err := w.Client.Producer(topic, client.ProducerConfig{}).Produce(ctx, client.Record{Value: []byte(topic)})
	return errors.Join(err, w.CallTopic(ctx, w.conn(1), topic, check.Delete))
}
