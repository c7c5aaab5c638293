package groups

import (
	"bytes"
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	// excerptLength bounds each text of a user that a description repeats.
	excerptLength = 256
	peekTimeout   = 2 * time.Second
)

// peek fills in the record at next's offset, from the first replica that has it.
func (s *Service) peek(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, next *logv1.Waiting) (err error) {
	req := &logv1.ReadRequest{Topic: topic.Name(), TopicId: topic.ID(), Segment: segment.GetNumber(), Offset: next.GetOffset(), End: segment.GetEnd(), MaxBytes: 1}
	if !metadata.Sealed(segment) {
		req.End = 0
	}
	for _, node := range metadata.Nodes(segment) {
		var batch record.Batch
		if batch, err = s.readBatch(ctx, node, req); err == nil {
			return excerpt(batch, next)
		}
	}
	return err
}

func (s *Service) readBatch(ctx context.Context, node string, req *logv1.ReadRequest) (record.Batch, error) {
	ctx, cancel := context.WithTimeout(ctx, peekTimeout)
	defer cancel()
	stream, err := logv1connect.NewBatchServiceClient(s.Monitor.Client(rpc.Read, node)).Read(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	res, err := stream.Receive()
	if err != nil {
		return nil, err
	}
	batch, _, err := record.Split(res.GetBatches())
	if err != nil {
		return nil, err
	}
	return batch, batch.Check()
}

func excerpt(batch record.Batch, next *logv1.Waiting) error {
	records, err := batch.Records()
	if err != nil {
		return err
	}
	var r record.Record
	for offset := batch.Offset(); records.Next(&r); offset++ {
		if offset == next.GetOffset() {
			next.Key, next.Value = bytes.Clone(r.Key[:min(len(r.Key), excerptLength)]), bytes.Clone(r.Value[:min(len(r.Value), excerptLength)])
			next.ValueBytes, next.AppendTime = uint32(len(r.Value)), timestamppb.New(time.Unix(0, batch.Time()))
			break
		}
	}
	return records.Err()
}
