package logapi

import (
	"cmp"
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// Unlike a subscriber, a member reads ahead, so a node bounds their number and what each holds.
const (
	maxMembers      = 256
	memberReadAhead = 512 << 10
)

// Consume runs a member of a group for its caller.
func (s *Service) Consume(ctx context.Context, req *logv1.ConsumeRequest, stream logv1connect.LogServiceConsumeServerStream) error {
	if !s.members.TryAcquire(1) {
		return connect.Errorf(connect.CodeResourceExhausted,
			"this node serves its most Consume streams, %d; call another node, or use the Go client, which has no such limit", maxMembers)
	}
	defer s.members.Release(1)
	member, err := s.client.Join(ctx, req.GetTopic(), req.GetGroup(), client.MemberConfig{
		Name: req.GetMember(), ProgressTimeout: req.GetProgressTimeout().AsDuration(), ReadAheadBytes: memberReadAhead,
		MaxUncommitted: int(min(cmp.Or(req.GetMaxUncommitted(), defaultRecords), maxRecords)),
	})
	if err != nil {
		return err
	}
	defer member.Close() // which has nothing to commit

	for err = stream.Send(&logv1.ConsumeResponse{}); err == nil; {
		waiting, cancel := context.WithTimeout(ctx, idleBeat)
		var deliveries []client.Delivery
		deliveries, err = member.Poll(waiting, defaultRecords)
		cancel()
		if err == nil {
			err = s.deliver(ctx, member, deliveries, req.GetText(), stream)
		} else if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			err = stream.Send(&logv1.ConsumeResponse{})
		}
	}
	return err
}

// deliver sends the records of one Poll, in responses of about defaultBytes.
func (s *Service) deliver(ctx context.Context, member *client.Member, deliveries []client.Delivery, text bool, stream logv1connect.LogServiceConsumeServerStream) error {
	for first, end := 0, 0; first < len(deliveries); first = end {
		bytes := 0
		for ; end < len(deliveries) && bytes < defaultBytes; end++ {
			bytes += deliveries[end].Size() + headerCost*len(deliveries[end].Headers)
		}
		if _, err := s.reserve(ctx, int64(3*bytes+messageCost*(end-first))); err != nil {
			return err
		}
		response := &logv1.ConsumeResponse{}
		for i := first; i < end; i++ {
			record := plain.Encode(&deliveries[i], text)
			record.Receipt = member.Receipt(i)
			response.Records = append(response.Records, record)
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
	return nil
}
