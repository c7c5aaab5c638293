package telemetry

import (
	"context"

	"connectrpc.com/connect/v2"
	"connectrpc.com/otelconnect"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/rpc"
)

// ServerInterceptors time and trace the unary calls of clients, and those of
// nodes that belong to a trace. Streams are left to their services, because one
// stream carries the work of many traces.
func (t Telemetry) ServerInterceptors() ([]connect.ServerInterceptor, error) {
	if t.TracerProvider == nil && t.MeterProvider == nil {
		return nil, nil
	}
	interceptor, err := otelconnect.NewServerInterceptor(t.callOptions(
		otelconnect.WithFilter(worthObserving),
		otelconnect.WithTrustRemote(),
		otelconnect.WithDurationHistogramOptions(metric.WithExplicitBucketBoundaries(
			.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 30)))...)
	return []connect.ServerInterceptor{interceptor}, err
}

// ClientInterceptors carry a trace into the unary calls made on its behalf.
func (t Telemetry) ClientInterceptors() ([]connect.ClientInterceptor, error) {
	if t.TracerProvider == nil {
		return nil, nil
	}
	interceptor, err := otelconnect.NewClientInterceptor(t.callOptions(
		otelconnect.WithFilter(func(ctx context.Context, spec connect.Spec) bool {
			return spec.StreamType == connect.StreamTypeUnary && trace.SpanContextFromContext(ctx).IsValid()
		}),
		otelconnect.WithoutMetrics())...)
	return []connect.ClientInterceptor{interceptor}, err
}

func (t Telemetry) callOptions(more ...otelconnect.Option) []otelconnect.Option {
	t = t.OrNoop()
	return append([]otelconnect.Option{
		otelconnect.WithTracerProvider(t.TracerProvider),
		otelconnect.WithMeterProvider(t.MeterProvider),
		otelconnect.WithPropagator(propagation.TraceContext{}),
		otelconnect.WithRPCSystem(otelconnect.ConnectRPCSystem),
	}, more...)
}

// worthObserving keeps probes and polls from starting traces of their own.
func worthObserving(ctx context.Context, spec connect.Spec) bool {
	// A procedure with no schema is unknown, and its name would be an unbounded label.
	if spec.StreamType != connect.StreamTypeUnary || spec.Schema == nil {
		return false
	}
	info, _ := connect.CallInfoForServerContext(ctx)
	fromClient := !rpc.IsLocal(ctx) && !rpc.FromNode(info.RequestHeader()) && !rpc.IsPeerProcedure(spec.Procedure)
	return fromClient || info.RequestHeader().Has("Traceparent")
}
