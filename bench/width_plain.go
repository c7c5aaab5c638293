package main

import (
	"context"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// The plain API is called by plainCallers at once, each with about callBytes of records in a call.
const plainCallers, callBytes = 4, 512 << 10

func plainGRPC() way {
	return way{
		name: "grpc", label: "gRPC", bytes: 72 << 20,
		produce: timed(func(ctx context.Context, t *trip) error { return t.produceCalls(ctx, t.log(t.entry, true)) }),
		consume: timed(func(ctx context.Context, t *trip) error { return subscribe(ctx, t.log(t.entry, true), t.topic, t.n) }),
	}
}

func plainJSON() way {
	return way{
		name: "json", label: "JSON over HTTP/1.1", bytes: 32 << 20,
		produce: timed(func(ctx context.Context, t *trip) error { return t.produceCalls(ctx, t.log(t.entry, false)) }),
		consume: timed(func(ctx context.Context, t *trip) error { return fetch(ctx, t.log(t.entry, false), t.topic, t.n) }),
	}
}

// caller is Connect's own client with connections of its own, which speaks gRPC or else JSON.
func (c *braidCluster) caller(server *process, grpc bool) *connect.Client {
	protocol := connecthttp.WithProtoJSON()
	if grpc {
		protocol = connecthttp.WithGRPC()
	}
	return connect.NewClient(connecthttp.NewTransport(c.plain(grpc), c.url(server), protocol, connecthttp.WithCompressors()), bearer(c.config.Token))
}

func (c *braidCluster) log(server *process, grpc bool) logv1connect.LogServiceClient {
	return logv1connect.NewLogServiceClient(c.caller(server, grpc))
}

func bearer(token string) connect.ClientInterceptor {
	return func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			if info, ok := connect.CallInfoForClientContext(ctx); ok && token != "" {
				info.RequestHeader().Set("Authorization", "Bearer "+token)
			}
			return next(ctx, spec)
		}
	}
}

func (t *trip) produceCalls(ctx context.Context, log logv1connect.LogServiceClient) error {
	return together(ctx, plainCallers, func(ctx context.Context, caller int) error {
		for n := (t.n + caller) / plainCallers; n > 0; {
			req := &logv1.ProduceRequest{Topic: t.topic}
			for range min(n, callBytes/t.records.size) {
				req.Records, n = append(req.Records, &logv1.Record{Value: t.records.next()}), n-1
			}
			if _, err := log.Produce(ctx, req); err != nil {
				return err
			}
		}
		return nil
	})
}

func subscribe(ctx context.Context, log logv1connect.LogServiceClient, topic string, n int) error {
	stream, err := log.Subscribe(ctx, &logv1.SubscribeRequest{Topic: topic})
	if err != nil {
		return err
	}
	defer stream.Close()
	for res := (*logv1.SubscribeResponse)(nil); err == nil && n > 0; n -= len(res.GetRecords()) {
		res, err = stream.Receive()
	}
	return err
}

func fetch(ctx context.Context, log logv1connect.LogServiceClient, topic string, n int) (err error) {
	for res := (*logv1.FetchResponse)(nil); err == nil && n > 0; n -= len(res.GetRecords()) {
		res, err = log.Fetch(ctx, &logv1.FetchRequest{Topic: topic, Cursor: res.GetCursor()})
	}
	return err
}
