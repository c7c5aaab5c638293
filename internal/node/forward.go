package node

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

// forward passes a public call, undecoded, to the node that via names, or else
// to one that hosts its service. That node applies the caller's rights.
func (f *front) forward(w http.ResponseWriter, req *http.Request, spec connect.Spec, via string) error {
	if req.Header.Get(rpc.HeaderForwarded) != "" {
		return connect.Errorf(connect.CodeUnavailable, "node %s does not host this procedure", f.node.cfg.Name)
	}
	members, err := f.destinations(spec, via)
	if err != nil {
		return err
	}
	// HTTP/2 is full duplex already, which is the one way for this to fail.
	_ = http.NewResponseController(w).EnableFullDuplex()
	proxy := httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = &url.URL{Path: spec.Procedure, RawQuery: r.In.URL.RawQuery}
			r.Out.Header.Del(rpc.HeaderVia)
			r.Out.Header.Del("Origin") // checked here, against the host that the page used
			r.Out.Header.Set(rpc.HeaderForwarded, r.In.RemoteAddr)
			// A Connection header can have any other dropped on the way. Without
			// its token, the call would have this node's rights.
			r.Out.Header["Authorization"] = r.In.Header["Authorization"]
		},
		Transport: hop{f.node.pool, classOf(spec), members, req},
		ErrorLog:  slog.NewLogLogger(f.node.log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			f.refuse(w, req, cmp.Or(cutReason(req.Context()), forwardError(err)))
		},
	}
	if spec.StreamType != connect.StreamTypeUnary {
		proxy.FlushInterval = -1
	}
	proxy.ServeHTTP(w, req)
	return nil
}

// destinations returns the members to try in turn. Only members qualify, so a
// caller cannot make the node connect anywhere else.
func (f *front) destinations(spec connect.Spec, via string) ([]*membershipv1.Member, error) {
	if via != "" {
		member, ok := f.node.directory.Member(via)
		if !ok {
			return nil, connect.Errorf(connect.CodeUnavailable, "node %.40q is not a known member", via)
		}
		return []*membershipv1.Member{member}, nil
	}
	service := hostOf(spec.Procedure)
	members := slices.Clone(f.node.directory.Hosting(service))
	if len(members) == 0 {
		return nil, connect.Errorf(connect.CodeUnavailable,
			"no live member hosts the %s service; start one that does, or see `braid cluster members`", serviceName(service))
	}
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	slices.SortStableFunc(members, func(a, b *membershipv1.Member) int { return cmp.Compare(a.GetStatus(), b.GetStatus()) })
	return members, nil
}

func classOf(spec connect.Spec) rpc.Class {
	switch spec.StreamType {
	case connect.StreamTypeUnary:
		return rpc.Control
	case connect.StreamTypeServer:
		return rpc.Read
	}
	return rpc.Append
}

func forwardError(err error) error {
	if _, unsent := errors.AsType[*rpc.DialError](err); unsent {
		return connect.Errorf(connect.CodeUnavailable, "the call could not be forwarded, so nothing was done: %v", err)
	}
	return connect.Errorf(connect.CodeUnavailable, "the call was forwarded and its answer was lost, so it may have been carried out: %v", err)
}

// hop sends one request to the first of its members that can be reached.
type hop struct {
	pool    *rpc.Pool
	class   rpc.Class
	members []*membershipv1.Member
	in      *http.Request
}

func (h hop) RoundTrip(out *http.Request) (reply *http.Response, err error) {
	for _, member := range h.members {
		attempt, body := out.Clone(out.Context()), &attemptBody{in: h.in}
		if out.Body != nil {
			attempt.Body = body
		}
		reply, err = h.pool.RoundTrip(h.class, rpc.Target{Node: member.GetId(), Addr: member.GetPeerAddress()}, attempt)
		if _, unsent := errors.AsType[*rpc.DialError](err); !unsent || body.state.Load() == bodyRead {
			break
		}
	}
	return reply, err
}

// attemptBody lends a request's body to one attempt. Closed before it is read,
// it leaves the body for the next attempt. Closed later, it closes the body,
// which the proxy's own wrapper does not: a call that is answered while its
// client has more to send would then never end.
type attemptBody struct {
	in    *http.Request
	state atomic.Int32
}

const (
	bodyUntouched = iota
	bodyRead
	bodyReturned
)

func (b *attemptBody) Read(p []byte) (int, error) {
	if b.state.CompareAndSwap(bodyUntouched, bodyRead); b.state.Load() != bodyRead {
		return 0, io.ErrClosedPipe
	}
	return b.in.Body.Read(p)
}

func (b *attemptBody) Close() error {
	if b.state.CompareAndSwap(bodyUntouched, bodyReturned); b.state.Load() != bodyRead {
		return nil
	}
	return b.in.Body.Close()
}
