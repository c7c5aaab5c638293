package node

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	connectv1 "connectrpc.com/connect"
	"connectrpc.com/grpchealth"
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
