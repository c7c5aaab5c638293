// Package telemetry sets up a node's logs, traces and metrics, following the
// standard OTEL_* variables.
//
// It never touches OpenTelemetry's global providers, so that several nodes can
// share a process, and it exports nothing unless an exporter is configured.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/braid/braid/internal/buildinfo"
)

const flushTimeout = 2 * time.Second

// Telemetry is where one process or node reports. A nil field reports nothing.
type Telemetry struct {
	Logger         *slog.Logger
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Metrics serves the metrics in Prometheus's format.
	Metrics http.Handler

	shutdown []func(context.Context) error
}

// ForNode returns the telemetry of the node called name. Close it after the node.
func ForNode(ctx context.Context, name string, logger *slog.Logger) (Telemetry, error) {
	t := Telemetry{Logger: logger}
	source, err := describe(ctx, "braid-"+name, attribute.String("service.instance.id", name))
	if err != nil {
		return t, err
	}
	if err := errors.Join(t.startTraces(ctx, source), t.startMetrics(ctx, source)); err != nil {
		t.Close(ctx)
		return t, err
	}
	return t, nil
}

// ForClient returns the telemetry of a command that calls a cluster: traces only.
func ForClient(ctx context.Context) (Telemetry, error) {
	var t Telemetry
	source, err := describe(ctx, "braid-client")
	if err == nil {
		err = t.startTraces(ctx, source)
	}
	return t, err
}

func describe(ctx context.Context, service string, more ...attribute.KeyValue) (*resource.Resource, error) {
	source, err := resource.New(ctx,
		resource.WithAttributes(
			attribute.String("service.namespace", "braid"),
			attribute.String("service.name", service),
			attribute.String("service.version", buildinfo.Version())),
		resource.WithAttributes(more...),
		resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return source, nil
}

func (t *Telemetry) startTraces(ctx context.Context, source *resource.Resource) error {
	exporter, err := spanExporter(ctx)
	if exporter == nil || err != nil {
		return err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(source), sdktrace.WithBatcher(exporter))
	t.TracerProvider, t.shutdown = provider, append(t.shutdown, provider.Shutdown)
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, source *resource.Resource) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(source), sdkmetric.WithReader(scraped)}
	pushed, err := metricExporter(ctx)
	if err != nil {
		return err
	}
	if pushed != nil {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(pushed)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.MeterProvider, t.shutdown = provider, append(t.shutdown, provider.Shutdown)
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return nil
}

// OrNoop returns t with something that discards in place of each nil field.
func (t Telemetry) OrNoop() Telemetry {
	if t.Logger == nil {
		t.Logger = slog.New(slog.DiscardHandler)
	}
	if t.TracerProvider == nil {
		t.TracerProvider = tracenoop.NewTracerProvider()
	}
	if t.MeterProvider == nil {
		t.MeterProvider = metricnoop.NewMeterProvider()
	}
	if t.Metrics == nil {
		t.Metrics = http.NotFoundHandler()
	}
	return t
}

// Close exports what is still buffered. A collector that is down costs a short
// wait and a warning, and never fails the process.
func (t Telemetry) Close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	for _, shutdown := range t.shutdown {
		if err := shutdown(ctx); err != nil {
			t.OrNoop().Logger.Warn("could not export the last telemetry", "error", err)
		}
	}
}
