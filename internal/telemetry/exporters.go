package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

// spanExporter returns nil when traces are not exported.
func spanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	protocol, err := otlpProtocol("TRACES", os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "")
	switch protocol {
	case protocolGRPC:
		return otlptracegrpc.New(ctx)
	case protocolHTTP:
		return otlptracehttp.New(ctx)
	}
	return nil, err
}

// metricExporter returns nil when metrics are only scraped. The shared endpoint
// alone does not turn it on, since that is often a store of traces only.
func metricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	protocol, err := otlpProtocol("METRICS", false)
	switch protocol {
	case protocolGRPC:
		return otlpmetricgrpc.New(ctx)
	case protocolHTTP:
		return otlpmetrichttp.New(ctx)
	}
	return nil, err
}

// otlpProtocol returns the protocol that a signal is exported over, or "" if it
// is not. The exporters read the other variables themselves.
func otlpProtocol(signal string, byDefault bool) (string, error) {
	variable := "OTEL_" + signal + "_EXPORTER"
	switch exporter := os.Getenv(variable); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"),
		exporter == "none",
		exporter == "prometheus" && signal == "METRICS",
		exporter == "" && !byDefault && os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT") == "":
		return "", nil
	case exporter != "" && exporter != "otlp":
		return "", fmt.Errorf("%s=%s is not supported; use otlp or none", variable, exporter)
	}
	protocol := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), protocolHTTP)
	if protocol != protocolGRPC && protocol != protocolHTTP {
		return "", fmt.Errorf("the OTLP protocol %q is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to %s or %s", protocol, protocolGRPC, protocolHTTP)
	}
	return protocol, nil
}
