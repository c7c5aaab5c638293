package sim_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/node"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/test/sim"
)

// traced is a cluster whose nodes all record their spans in one place.
type traced struct {
	*sim.Cluster
	spans *tracetest.SpanRecorder
}

func runTraced(t *testing.T, test func(*testing.T, traced)) {
	spans := tracetest.NewSpanRecorder()
	tune := func(cfg *node.Config) {
		cfg.Telemetry.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	}
	sim.Run(t, sim.Config{Vnodes: 8, Tune: tune}, func(t *testing.T, c *sim.Cluster) {
		c.CreateTopic("orders", 1)
		test(t, traced{c, spans})
		c.Verify()
	})
}

// awaitTrace waits for one trace that has spans whose names end with each of suffixes. A suffix
// that is repeated needs as many spans.
func (c traced) awaitTrace(suffixes ...string) {
	c.Eventually(fmt.Sprint("a trace with ", suffixes), func(context.Context) error {
		missing := map[trace.TraceID][]string{}
		for _, span := range c.spans.Ended() {
			id := span.SpanContext().TraceID()
			if _, seen := missing[id]; !seen {
				missing[id] = slices.Clone(suffixes)
			}
			if i := slices.IndexFunc(missing[id], func(suffix string) bool { return strings.HasSuffix(span.Name(), suffix) }); i >= 0 {
				missing[id] = slices.Delete(missing[id], i, i+1)
			}
			if len(missing[id]) == 0 {
				return nil
			}
		}
		return fmt.Errorf("each trace lacks some: %v", missing)
	})
}

func TestAProduceIsOneTraceToEachFollowersSync(t *testing.T) {
	runTraced(t, func(t *testing.T, c traced) {
		_, err := logv1connect.NewLogServiceClient(c.Conn()).Produce(t.Context(),
			&logv1.ProduceRequest{Topic: "orders", Records: []*logv1.Record{{Value: []byte("paid")}}})
		require.NoError(t, err)
		c.awaitTrace("LogService/Produce", "primary.quorum", "primary.sync", "follower.sync", "follower.sync")
	})
}

func TestAFailoverIsOneTraceToTheFences(t *testing.T) {
	runTraced(t, func(_ *testing.T, c traced) {
		c.Produce("orders", 1)
		c.NodesOf(c.Describe("orders").GetSegments()[0])[0].Kill()
		c.Produce("orders", 1)
		c.awaitTrace("coordinator.failover", "/Fence", "/Fence")
	})
}

func TestVnodeSplitsAndMovesAreTracesAcrossTheServices(t *testing.T) {
	runTraced(t, func(t *testing.T, c traced) {
		_, err := rebalancerv1connect.NewRebalancerServiceClient(c.Conn()).Reshard(t.Context(), &rebalancerv1.ReshardRequest{Vnodes: 9})
		require.NoError(t, err)
		c.awaitTrace("rebalancer.split", "/FormVnode", "/SplitVnode", "/Publish")

		require.NoError(t, c.AddNode().Start())
		c.awaitTrace("rebalancer.move", "/AddReplica", "/RemoveReplica", "/Publish")
	})
}

func TestAClusterAtRestMakesNoSpans(t *testing.T) {
	runTraced(t, func(t *testing.T, c traced) {
		c.Produce("orders", 1)
		time.Sleep(10 * time.Second) // leaderships even out
		c.spans.Reset()
		time.Sleep(time.Minute)
		for _, span := range c.spans.Started() {
			t.Error("a span of", span.Name())
		}
	})
}
