package telemetry_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/telemetry"
)

func clearEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
}

// report emits one span and one measurement.
func report(t *testing.T) telemetry.Telemetry {
	observe, err := telemetry.ForNode(t.Context(), "n1", nil)
	require.NoError(t, err)
	_, span := observe.OrNoop().TracerProvider.Tracer("test").Start(t.Context(), "some work")
	span.End()
	counter, err := observe.MeterProvider.Meter("test").Int64Counter("braid.things")
	require.NoError(t, err)
	counter.Add(t.Context(), 3)
	return observe
}

func TestWithNoVariablesMetricsAreScrapedAndNothingIsTraced(t *testing.T) {
	clearEnvironment(t)
	observe := report(t)
	defer observe.Close(t.Context())
	require.Nil(t, observe.TracerProvider)
	page := httptest.NewRecorder()
	observe.Metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Contains(t, page.Body.String(), "braid_things_total 3")
}

func TestTheStandardVariablesExportBothSignals(t *testing.T) {
	clearEnvironment(t)
	var received sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		received.Store(req.URL.Path, string(body))
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_METRICS_EXPORTER", "otlp")
	report(t).Close(t.Context())

	for path, want := range map[string]string{"/v1/traces": "some work", "/v1/metrics": "braid.things"} {
		body, _ := received.Load(path)
		require.Contains(t, body, want)
		require.Contains(t, body, "braid-n1")
	}
}

func TestAnUnsupportedExporterIsRefused(t *testing.T) {
	clearEnvironment(t)
	t.Setenv("OTEL_TRACES_EXPORTER", "zipkin")
	_, err := telemetry.ForNode(t.Context(), "n1", nil)
	require.ErrorContains(t, err, "use otlp or none")
}
