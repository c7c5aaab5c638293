package rebalancer

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const scope = "github.com/braid/braid/services/rebalancer"

type metrics struct {
	holding metric.Int64UpDownCounter
	planned metric.Int64Gauge
	actions metric.Int64Counter
}

func newMetrics(provider metric.MeterProvider) (metrics, error) {
	meter := provider.Meter(scope)
	holding, err1 := meter.Int64UpDownCounter("braid.rebalancer.lease.held",
		metric.WithDescription("1 while this process holds the lease."))
	planned, err2 := meter.Int64Gauge("braid.rebalancer.moves.planned",
		metric.WithDescription("Vnode moves that the lease holder has yet to make, blocked ones included."))
	actions, err3 := meter.Int64Counter("braid.rebalancer.actions",
		metric.WithDescription("What the lease holder has done: move, transfer, split, abort, replace or recover."))
	m := metrics{holding, planned, actions}
	// A series that first appears at 1 shows no increase.
	holding.Add(context.Background(), 0)
	for _, action := range []string{"move", "transfer", "split", "abort", "replace", "recover"} {
		m.count(context.Background(), action, 0)
	}
	return m, errors.Join(err1, err2, err3)
}

func (m metrics) count(ctx context.Context, action string, n int) {
	m.actions.Add(ctx, int64(n), metric.WithAttributes(attribute.String("action", action)))
}
