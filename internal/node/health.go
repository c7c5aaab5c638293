package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	connectv1 "connectrpc.com/connect"
	"connectrpc.com/grpchealth"
	"go.opentelemetry.io/otel/metric"
)

// maxProbeBytes bounds a health check, which anyone may send.
const maxProbeBytes = 1 << 10

// probes answers whether the node is alive and whether it is ready.
func probes(n *Node) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := n.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle(grpchealth.NewHandler(health{n}, connectv1.WithReadMaxBytes(maxProbeBytes)))
	return mux
}

// health gives gRPC's health service the answer of /readyz.
type health struct{ node *Node }

func (h health) Check(_ context.Context, req *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	if req.Service != "" && !slices.Contains(publicServices(), req.Service) {
		return nil, connectv1.NewError(connectv1.CodeNotFound, fmt.Errorf("there is no service %q", req.Service))
	}
	status := grpchealth.StatusNotServing
	if h.node.Ready() == nil {
		status = grpchealth.StatusServing
	}
	return &grpchealth.CheckResponse{Status: status}, nil
}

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
