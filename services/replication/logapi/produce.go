package logapi

import (
	"context"
	"errors"
	"fmt"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

const (
	// maxRecords bounds the records of a request or a response.
	maxRecords         = 100_000
	maxProducerIDBytes = 256
)

// Produce stores a call's records through the node's producer for the topic, so that
// concurrent calls share batches.
func (s *Service) Produce(ctx context.Context, req *logv1.ProduceRequest) (*logv1.ProduceResponse, error) {
	records, err := decode(req)
	if err != nil {
		return nil, fault.New(logv1.Reason_REASON_INVALID_BATCH, "refused: %v", err)
	}
	producer, done := s.producers.take(req.GetTopic())
	if req.GetProducerId() == "" {
		err = producer.Produce(ctx, records...)
	} else {
		number := client.Number{Producer: req.GetProducerId(), Sequence: req.GetSequence(), Retry: req.GetRetry()}
		err = producer.ProduceNumbered(ctx, number, records...)
	}
	done(producer.Stored() > 0) // made-up names must not pile up
	if failure, ok := errors.AsType[*client.ProduceError](err); ok {
		return nil, explain(failure, len(records))
	}
	return &logv1.ProduceResponse{Stored: uint32(len(records))}, err
}

func decode(req *logv1.ProduceRequest) ([]client.Record, error) {
	switch count := len(req.GetRecords()); {
	case count == 0:
		return nil, errors.New(`the call has no records; give some, as in "records": [{"valueText": "hello"}]`)
	case count > maxRecords:
		return nil, fmt.Errorf("the call has %d records and the limit is %d; send fewer at a time", count, maxRecords)
	case len(req.GetProducerId()) > maxProducerIDBytes:
		return nil, fmt.Errorf("the producer id has %d bytes and the limit is %d", len(req.GetProducerId()), maxProducerIDBytes)
	case req.GetProducerId() == "" && (req.GetSequence() != 0 || req.GetRetry()):
		return nil, errors.New("sequence and retry mean nothing without a producer id; give one, or leave them out")
	}
	records := make([]client.Record, len(req.GetRecords()))
	for i, m := range req.GetRecords() {
		var err error
		if records[i], err = plain.Decode(m); err != nil {
			return nil, fmt.Errorf("records[%d]: %w", i, err)
		}
	}
	return records, nil
}

// explain says, in words and in a detail, what became of a failed call's records.
func explain(failure *client.ProduceError, records int) error {
	detail := &logv1.ErrorDetail{Reason: client.Reason(failure), InDoubt: failure.InDoubt}
	for _, i := range failure.Stored {
		detail.Stored = append(detail.Stored, uint32(i))
	}
	message := failure.Error()
	if len(failure.Stored) > 0 {
		message += fmt.Sprintf("; %d of the %d records were stored, and the detail lists them", len(failure.Stored), records)
	}
	code := connect.CodeOf(failure)
	if code == connect.CodeUnknown { // the node is stopping, or the caller has gone
		code = connect.CodeUnavailable
	}
	return fault.With(connect.NewError(code, message), detail)
}
