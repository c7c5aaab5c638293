package rebalancer

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

func newTracer(provider trace.TracerProvider) trace.Tracer {
	if provider == nil {
		provider = noop.NewTracerProvider()
	}
	return provider.Tracer(scope)
}

// span gathers the calls of one step into a trace, until end is given the step's error. Rounds
// have no span, so that an idle cluster makes no traces.
func (s *Service) span(ctx context.Context, name string, about ...attribute.KeyValue) (_ context.Context, end func(*error)) {
	ctx, span := s.tracer.Start(ctx, "rebalancer."+name, trace.WithAttributes(about...))
	return ctx, func(err *error) {
		if *err != nil {
			span.SetStatus(codes.Error, (*err).Error())
		}
		span.End()
	}
}

func aboutVnode(id uint32) attribute.KeyValue { return attribute.Int64("braid.vnode", int64(id)) }
