package logapi

import (
	"context"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// responseBudgetBytes bounds the responses that are being built or sent.
const responseBudgetBytes = 128 << 20

// reply is a call's stream. It sends each response under the grant that the response was built
// under, which a unary handler cannot do, since it has returned by then.
type reply struct {
	connect.ServerStream
	grant *rpc.Grant
}

type replyKey struct{}

// reserve waits for room for the next response of the call in ctx.
func (s *Service) reserve(ctx context.Context, bytes int64) (r *reply, err error) {
	r = ctx.Value(replyKey{}).(*reply)
	r.release()
	r.grant, err = s.responses.Acquire(ctx, bytes)
	return r, err
}

// encode gives the records of the response that has been reserved. An empty page needs no room.
func (r *reply) encode(p *page, text bool) []*logv1.Record {
	if p.empty() {
		r.release()
	}
	return plain.Encode(p.deliveries, text)
}

func (r *reply) Send(message any) error {
	if r.grant == nil {
		return r.ServerStream.Send(message)
	}
	defer r.release()
	return r.grant.Send(func() error { return r.ServerStream.Send(message) })
}

func (r *reply) release() {
	if r.grant != nil {
		r.grant.Release()
	}
	r.grant = nil
}
