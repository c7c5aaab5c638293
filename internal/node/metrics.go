package node

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// observe reports the node's own metrics.
func (f *front) observe(provider metric.MeterProvider) error {
	meter := provider.Meter("braid/node")
	read := func(value func() int64) metric.Int64ObservableOption {
		return metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(value())
			return nil
		})
	}
	_, callsErr := meter.Int64ObservableGauge("braid.node.calls", read(f.limits.calls.Load),
		metric.WithDescription("Calls and streams that clients have open."))
	_, refusalsErr := meter.Int64ObservableCounter("braid.node.refusals", read(f.limits.refusals.Load),
		metric.WithDescription("Requests refused for a limit on connections, calls or size."))
	var expiryErr error
	if keyring := f.node.keyring; keyring != nil {
		_, expiryErr = meter.Int64ObservableGauge("braid.node.certificate.expiry", read(func() int64 { return keyring.Expires().Unix() }),
			metric.WithUnit("s"), metric.WithDescription("When the node's certificate expires, as Unix time."))
	}
	return errors.Join(callsErr, refusalsErr, expiryErr)
}
