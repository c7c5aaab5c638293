package logapi_test

import (
	"context"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/test/sim"
)

func heapBytes() int {
	runtime.GC()
	runtime.GC() // the second one empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It is not parallel, because it measures the process's heap.
func TestThousandsOfStalledSubscribersStayWithinTheBudget(t *testing.T) {
	const (
		subscribers = 2000
		valueBytes  = 128 << 10
	)
	sim.Run(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, c *sim.Cluster) {
		_, err := c.Topics().CreateTopic(t.Context(), &logv1.CreateTopicRequest{Name: topic})
		require.NoError(t, err)
		api := logv1connect.NewLogServiceClient(c.Conn())
		produce(t, api, &logv1.ProduceRequest{Topic: topic, Records: []*logv1.Record{{ValueText: new(strings.Repeat("x", valueBytes))}}})

		// Their windows are small, so what they leave unread stays in the node.
		transport := &http.Transport{
			Protocols: new(http.Protocols),
			HTTP2:     &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 10},
			DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
				return c.Net.Host(sim.ClientHost).Dial(ctx, addr)
			},
		}
		transport.Protocols.SetUnencryptedHTTP2(true)
		defer transport.CloseIdleConnections()
		stalled := logv1connect.NewLogServiceClient(connect.NewClient(connecthttp.NewTransport(&http.Client{Transport: transport}, "http://"+c.Addrs()[0])))
		responses := c.Intercept(sim.Replies(logv1connect.LogServiceSubscribeProcedure), func(context.Context, sim.Message) error { return nil })

		before := heapBytes()
		ctx, cancel := context.WithCancel(t.Context())
		var calls sync.WaitGroup
		defer calls.Wait()
		defer cancel()
		for range subscribers {
			calls.Go(func() {
				if stream, err := stalled.Subscribe(ctx, &logv1.SubscribeRequest{Topic: topic}); err == nil {
					<-ctx.Done()
					stream.Close()
				}
			})
			time.Sleep(time.Millisecond)
		}
		began := time.Now()
		produce(t, api, request("a"))
		require.Less(t, time.Since(began), 50*time.Millisecond, "producers do not wait for readers")
		require.Len(t, fetch(t, api, &logv1.FetchRequest{}).GetRecords(), 2, "a live reader gets its turn")
		for responses.Hits() < subscribers {
			require.Less(t, time.Since(began), time.Minute)
			time.Sleep(time.Second)
		}
		require.Less(t, heapBytes()-before, subscribers*valueBytes/4)
	})
}
