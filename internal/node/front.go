package node

import (
	"context"
	"errors"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/braid/braid/internal/auth"
	"github.com/braid/braid/internal/console"
	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/internal/rpc"
)

// front is the node's port. It admits each request, and serves or forwards it.
type front struct {
	node     *Node
	browsers *auth.Browsers
	guard    *auth.Guard
	limits   *limits
	errors   *connecthttp.ErrorWriter

	probes  *http.ServeMux // for orchestrators: no check applies
	open    *http.ServeMux // needs no credentials
	guarded *http.ServeMux
	hosted  map[string]connect.Spec

	// A stopping node ends its streams first, and its unary calls later.
	streamsEnded, callsEnded context.Context
	endStreams, endCalls     context.CancelFunc
}

func newFront(n *Node, server *connect.Server, guard *auth.Guard) (*front, error) {
	browsers, err := auth.NewBrowsers(append([]string{n.cfg.Advertise, n.cfg.ClientAdvertise}, n.cfg.AllowHosts...), n.cfg.AllowOrigins)
	if err != nil {
		return nil, err
	}
	f := &front{
		node:     n,
		browsers: browsers,
		guard:    guard,
		limits:   newLimits(n.cfg),
		errors:   connecthttp.NewErrorWriter(),
		probes:   probes(n),
		open:     http.NewServeMux(),
		guarded:  rpc.Mux(server, plain.JSONCodec{Codec: rpc.NewJSONCodec()}),
		hosted:   map[string]connect.Spec{},
	}
	f.streamsEnded, f.endStreams = context.WithCancel(context.Background())
	f.callsEnded, f.endCalls = context.WithCancel(context.Background())
	for spec := range server.Specs() {
		f.hosted[spec.Procedure] = spec
	}
	console.Register(f.open)
	f.guarded.Handle("GET /metrics", n.cfg.Telemetry.OrNoop().Metrics)
	return f, f.observe(n.cfg.Telemetry.OrNoop().MeterProvider)
}

func (f *front) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	if err := f.serve(w, req); err != nil {
		f.refuse(w, req, err)
	}
}

func (f *front) refuse(w http.ResponseWriter, req *http.Request, err error) {
	_ = f.errors.Write(w, req, err) // the caller has gone
}

func (f *front) serve(w http.ResponseWriter, req *http.Request) error {
	spec, isHosted := f.hosted[req.URL.Path]
	if !isHosted && tryMux(f.probes, w, req) {
		return nil
	}
	if answered, err := f.browsers.Check(w, req); answered || err != nil {
		return err
	}
	if !isHosted && tryMux(f.open, w, req) {
		return nil
	}

	ctx, cut := context.WithCancelCause(req.Context())
	defer cut(nil)
	ctx, done, err := f.guard.Admit(ctx, req, cut)
	if err != nil {
		return err
	}
	defer done()
	req = req.WithContext(ctx)

	via, err := f.checkTarget(req)
	if err != nil {
		return err
	}
	isPublic := isHosted && !rpc.IsPeerProcedure(spec.Procedure)
	if !isHosted {
		spec, isPublic = publicSpec(req.URL.Path)
	}
	if !f.guard.FromPeer(req) {
		release, err := f.limits.admit(w, req, spec)
		if err != nil {
			return err
		}
		defer release()
	}
	defer f.cutAtShutdown(req, spec, cut)()

	switch {
	case via != "" && !isPublic:
		return connect.NewError(connect.CodePermissionDenied, "only public procedures are forwarded")
	case via != "" || isPublic && !isHosted:
		// The serving node watches the token, and can end a stream with the reason.
		done()
		return f.forward(w, req, spec, via)
	case !isHosted && rpc.IsPeerProcedure(req.URL.Path):
		return connect.Errorf(connect.CodeUnimplemented, "node %s does not host this procedure", f.node.cfg.Name)
	}
	f.guarded.ServeHTTP(w, req)
	return nil
}

func tryMux(mux *http.ServeMux, w http.ResponseWriter, req *http.Request) bool {
	_, pattern := mux.Handler(req)
	if pattern != "" {
		mux.ServeHTTP(w, req)
	}
	return pattern != ""
}

// checkTarget refuses a call that is meant for another node or cluster, unless
// it asks to be forwarded. It then returns the node to forward it to.
func (f *front) checkTarget(req *http.Request) (via string, err error) {
	n := f.node
	if meant := req.Header.Get(rpc.HeaderNode); meant != "" && meant != n.ID() {
		if req.Header.Get(rpc.HeaderVia) == "" {
			// To its caller, the node that was meant is simply not there.
			return "", connect.Errorf(connect.CodeUnavailable, "node %.40s is not at this address, which node %s (%s) has now", meant, n.cfg.Name, n.ID())
		}
		via = meant
	}
	if meant, own := req.Header.Get(rpc.HeaderCluster), n.dir.Cluster(); meant != "" && own != "" && meant != own {
		return "", connect.Errorf(connect.CodeFailedPrecondition,
			"node %s belongs to cluster %s, not %.40s; check --join, or use an empty --data directory to join this cluster", n.cfg.Name, own, meant)
	}
	return via, nil
}

// cutAtShutdown ends a request when the node has waited long enough for it,
// unless the returned function is called first.
func (f *front) cutAtShutdown(req *http.Request, spec connect.Spec, cut context.CancelCauseFunc) func() bool {
	ended := f.callsEnded
	if spec.StreamType != connect.StreamTypeUnary {
		ended = f.streamsEnded
	}
	if spec.StreamType&connect.StreamTypeClient != 0 && req.ProtoMajor == 2 {
		// A handler that waits in Receive does not watch its context.
		body := req.Body
		context.AfterFunc(req.Context(), func() { body.Close() })
	}
	return context.AfterFunc(ended, func() {
		cut(connect.Errorf(connect.CodeUnavailable, "node %s is shutting down; go on with another", f.node.cfg.Name))
	})
}

// explainCut gives the caller of a request that was cut the reason for that, in
// place of what its handler made of the cancellation.
func explainCut(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		err := next(ctx, spec, stream)
		reason := cutReason(ctx)
		cancelled := errors.Is(err, context.Canceled) || connect.CodeOf(err) == connect.CodeCanceled
		if reason != nil && (cancelled || spec.StreamType != connect.StreamTypeUnary) {
			return reason
		}
		return err
	}
}

// cutReason returns nil unless ctx is that of a request that was cut.
func cutReason(ctx context.Context) error {
	if reason, ok := errors.AsType[*connect.Error](context.Cause(ctx)); ok && !reason.IsRemote() {
		return reason
	}
	return nil
}
