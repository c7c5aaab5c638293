package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	// The plain API is called by plainCallers at once, each with about callBytes of records in a call.
	plainCallers, callBytes = 4, 512 << 10
	// widthBytes is how much goes through each interface.
	widthBytes = 200 << 20
)

// interfaces are the workloads that time each way in and out, on sizes that the comparisons do not use.
func interfaces(collector string) (all []workload) {
	for _, size := range []int{200, 1 << 10, 20_000} {
		for _, w := range []struct {
			name, label string
			setup       setup
			way         way
		}{
			{"go", "Go client", setup{}, goClient},
			{"go-tls", "Go client, TLS", setup{secured: true}, goClient},
			{"go-traced", "Go client, every batch traced", setup{collector: collector}, goClient},
			{"cli", "CLI", setup{}, commandLine},
			{"grpc", "gRPC", setup{}, plainAPI(true)},
			{"grpc-tls", "gRPC, TLS", setup{secured: true}, plainAPI(true)},
			{"json", "JSON over HTTP/1.1", setup{}, plainAPI(false)},
		} {
			all = append(all, workload{
				name: fmt.Sprintf("width/%s-%d", w.name, size), setup: w.setup,
				run: onBraid(thereAndBack(fmt.Sprintf("%s, %d B", w.label, size), size, w.way)),
			})
		}
	}
	return all
}

func onBraid(run func(context.Context, *braidCluster, time.Duration) ([]figure, error)) func(context.Context, bench) ([]figure, error) {
	return once(func(ctx context.Context, s system, duration time.Duration) ([]figure, error) {
		return run(ctx, s.(*braidCluster), duration)
	})
}

// way prepares to write n records to a topic through one interface, and to read them back.
type way func(ctx context.Context, c *braidCluster, topic string, records *source, n int) (write, read func() error, err error)

func thereAndBack(label string, size int, w way) func(context.Context, *braidCluster, time.Duration) ([]figure, error) {
	return func(ctx context.Context, c *braidCluster, _ time.Duration) (figures []figure, err error) {
		topics, err := createTopics(ctx, c, 1)
		if err != nil {
			return nil, err
		}
		records, n := newSource(size), widthBytes/size
		copy(records.pool, base64.StdEncoding.AppendEncode(nil, records.pool)) // text, so that it can be lines
		write, read, err := w(ctx, c, topics[0], records, n)
		if err != nil {
			return nil, err
		}
		for i, step := range []func() error{write, read} {
			start := time.Now()
			if err := step(); err != nil {
				return nil, err
			}
			figures = append(figures, row{label: label + []string{": produce", ": consume"}[i], unit: perSecond}.rate(int64(n), size, time.Since(start)))
		}
		return figures, records.verify(ctx, c.admin, topics)
	}
}

func goClient(ctx context.Context, c *braidCluster, topic string, records *source, n int) (write, read func() error, err error) {
	write = func() error { return c.admin.stream(ctx, []string{topic}, records.size, records.take(n)) }
	return write, func() error { return c.admin.read(ctx, topic, n, nil, func([]byte) {}) }, nil
}

func commandLine(ctx context.Context, c *braidCluster, topic string, records *source, n int) (write, read func() error, err error) {
	var text bytes.Buffer
	for range n {
		text.Write(records.next())
		text.WriteByte('\n')
	}
	path := filepath.Join(c.dir, "lines")
	write = func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		cmd := c.command(ctx, "produce", topic)
		cmd.Stdin = file
		return output(cmd)
	}
	defer syscall.Sync()
	return write, c.command(ctx, "consume", topic).Run, os.WriteFile(path, text.Bytes(), 0o644)
}

// plainAPI produces in calls of many records. It reads with Subscribe over gRPC, and with Fetch as JSON.
func plainAPI(grpc bool) way {
	return func(ctx context.Context, c *braidCluster, topic string, records *source, n int) (write, read func() error, err error) {
		protocol := connecthttp.WithProtoJSON()
		if grpc {
			protocol = connecthttp.WithGRPC()
		}
		transport := connecthttp.NewTransport(c.plain(grpc), c.url(c.servers[0]), protocol, connecthttp.WithCompressors())
		log := logv1connect.NewLogServiceClient(connect.NewClient(transport, bearer(c.config.Token)))
		write = func() error {
			return together(ctx, plainCallers, func(ctx context.Context, caller int) error {
				return produceCalls(ctx, log, topic, records, (n+caller)/plainCallers)
			})
		}
		if grpc {
			return write, func() error { return subscribe(ctx, log, topic, n) }, nil
		}
		return write, func() error { return fetch(ctx, log, topic, n) }, nil
	}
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

func produceCalls(ctx context.Context, log logv1connect.LogServiceClient, topic string, records *source, n int) error {
	for n > 0 {
		req := &logv1.ProduceRequest{Topic: topic}
		for range min(n, callBytes/records.size) {
			req.Records, n = append(req.Records, &logv1.Record{Value: records.next()}), n-1
		}
		if _, err := log.Produce(ctx, req); err != nil {
			return err
		}
	}
	return nil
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
