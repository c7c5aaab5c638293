package logapi

import (
	"cmp"
	"context"
	"errors"

	"connectrpc.com/connect/v2"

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

// deliver sends the records of one Poll, a page at a time.
func (s *Service) deliver(ctx context.Context, member *client.Member, deliveries []client.Delivery, text bool, stream logv1connect.LogServiceConsumeServerStream) error {
	for next := 0; next < len(deliveries); {
		first, p := next, defaultPage()
		for ; next < len(deliveries) && !p.full(); next++ {
			p.add(&deliveries[next])
		}
		reply, err := s.reserve(ctx, p.size().cost())
		if err != nil {
			return err
		}
		records := reply.encode(&p, text)
		for i, record := range records {
			record.Receipt = member.Receipt(first + i)
		}
		if err := stream.Send(&logv1.ConsumeResponse{Records: records}); err != nil {
			return err
		}
	}
	return nil
}
