package auth

import (
	"context"
	"log/slog"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/rpc"
)

// maxAuditedBytes bounds the part of a request that the audit log repeats.
const maxAuditedBytes = 1024

// Intercept applies the rules to calls that Admit has let in. Calls from within
// the process are the node's own, and pass.
func (g *Guard) Intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		if rpc.IsLocal(ctx) {
			return next(ctx, spec, stream)
		}
		c, admitted := ctx.Value(callerKey{}).(*caller)
		if !admitted {
			return connect.NewError(connect.CodeUnauthenticated, "the call was not authenticated")
		}
		if rpc.IsPeerProcedure(spec.Procedure) {
			if c.grant != nil {
				return errPeersOnly()
			}
			return next(ctx, spec, stream)
		}
		r := ruleFor(spec)
		info, _ := connect.CallInfoForServerContext(ctx)
		// A node that relays a change to its coordinator has logged it already.
		if !r.audited || c.grant == nil && rpc.FromNode(info.RequestHeader()) {
			return c.serve(ctx, r, spec, stream, next)
		}
		recorded := &recordedStream{ServerStream: stream}
		err := c.serve(ctx, r, spec, recorded, next)
		g.audit(ctx, c, spec, recorded.request, err)
		return err
	}
}

func (c *caller) serve(ctx context.Context, r rule, spec connect.Spec, stream connect.ServerStream, next connect.ServerFunc) error {
	if c.grant == nil {
		return next(ctx, spec, stream)
	}
	if err := r.checkCall(c.grant); err != nil {
		return err
	}
	return next(ctx, spec, checkedStream{stream, func(request any) error {
		if ctx.Err() != nil { // the token may have lapsed while Receive waited
			return context.Cause(ctx)
		}
		return r.checkRequest(c.grant, request)
	}})
}

// checkedStream lets its handler see only the requests that pass check.
type checkedStream struct {
	connect.ServerStream
	check func(request any) error
}

func (s checkedStream) Receive(request any) error {
	if err := s.ServerStream.Receive(request); err != nil {
		return err
	}
	return s.check(request)
}

// recordedStream keeps the text of its request.
type recordedStream struct {
	connect.ServerStream
	request string
}

func (s *recordedStream) Receive(request any) error {
	err := s.ServerStream.Receive(request)
	if message, ok := request.(proto.Message); ok && err == nil {
		s.request = "(too long to show)"
		if proto.Size(message) <= maxAuditedBytes {
			s.request = protojson.MarshalOptions{}.Format(message)
		}
	}
	return err
}

func (g *Guard) audit(ctx context.Context, c *caller, spec connect.Spec, request string, err error) {
	outcome := "ok"
	if err != nil {
		outcome = connect.CodeOf(err).String()
	}
	attrs := []slog.Attr{slog.String("procedure", spec.Procedure), slog.String("caller", c.name)}
	if c.grant != nil {
		attrs = append(attrs, slog.String("token", c.grant.ID))
	}
	attrs = append(attrs, slog.String("from", c.from), slog.String("request", request), slog.String("outcome", outcome))
	g.cfg.Logger.LogAttrs(ctx, slog.LevelInfo, "audit", attrs...)
}
