package workload

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/test/check"
)

// AppendOnce sends one record to a segment's primary, with no retry, as a client whose route may be
// stale. The segment's range must hold every key. It returns nil if the record is acknowledged.
func (w *Workload) AppendOnce(ctx context.Context, primary *connect.Client, topic string, route *logv1.RouteResponse) error {
	rng := w.newRand()
	write, value := w.beginWrite(rng, topic, w.newName("once"))
	var builder record.Builder
	builder.Add(&record.Record{Key: []byte(write.Key), Value: value})
	batch := builder.Finish(record.Origin{Producer: rng.Uint64(), Sequence: 1, Span: keyspace.All(), Chained: true})

	stream, err := logv1connect.NewBatchServiceClient(primary).Append(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	request := &logv1.Append{Id: 1, Topic: topic, TopicId: route.GetTopicId(), Segment: route.GetSegment(), Batch: batch}
	if err := stream.Send(&logv1.AppendRequest{Appends: []*logv1.Append{request}}); err != nil {
		return err
	}
	res, err := stream.Receive()
	if err != nil {
		return err
	}
	if len(res.GetRefusals()) > 0 {
		refusal := res.GetRefusals()[0]
		if refusal.GetReason() != logv1.Reason_REASON_INTERRUPTED {
			w.History.EndWrite(write, check.Refused)
		}
		return errors.New(refusal.GetMessage())
	}
	w.History.EndWrite(write, check.Acknowledged)
	return nil
}
