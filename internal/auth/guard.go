// Package auth decides who may call what, and logs administrative calls.
//
// On a secured node a caller is a peer, known by its certificate, or a client,
// known by its token. A token outranks a certificate, so a call that a node
// forwards has its client's rights and never the node's. A procedure without a
// rule needs the right to administer the whole cluster.
package auth

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/auth/revocation"
	"github.com/braid/braid/internal/auth/token"
	"github.com/braid/braid/internal/rpc"
)

// maxVerified bounds the tokens whose signature is remembered as good.
const maxVerified = 1024

// Config configures a Guard.
type Config struct {
	// Keyring and Revoked are nil on a node without TLS, which admits everyone.
	Keyring *pki.Keyring
	Revoked *revocation.List
	// Logger receives the audit log.
	Logger *slog.Logger
}

// Guard authenticates requests as they arrive, and authorises them in the node
// that serves them. It is safe for concurrent use.
type Guard struct {
	cfg Config

	mu       sync.Mutex
	keys     []ed25519.PublicKey // that verified holds for
	verified map[string]*token.Grant
}

// NewGuard returns the guard of one node.
func NewGuard(cfg Config) *Guard { return &Guard{cfg: cfg, verified: map[string]*token.Grant{}} }

// caller is who made a request.
type caller struct {
	name  string
	from  string       // its address
	grant *token.Grant // nil for a peer, and for everyone on a node without TLS
}

type callerKey struct{}

// Admit authenticates a request. It returns ctx with the caller in it, and a
// function to call, once or more, when the request is done. Should the caller's
// token expire or be revoked before then, it calls cut with the reason.
func (g *Guard) Admit(ctx context.Context, req *http.Request, cut context.CancelCauseFunc) (context.Context, func(), error) {
	c, done := &caller{name: "anonymous", from: req.RemoteAddr}, func() {}
	if g.cfg.Keyring == nil {
		c.from = cmp.Or(req.Header.Get(rpc.HeaderForwarded), c.from)
		return context.WithValue(ctx, callerKey{}, c), done, nil
	}
	peer, isPeer := g.cfg.Keyring.Peer(req.TLS)
	if isPeer {
		c.name, c.from = "peer "+peer, cmp.Or(req.Header.Get(rpc.HeaderForwarded), c.from)
	}
	if credentials := req.Header.Get("Authorization"); credentials != "" || !isPeer {
		grant, err := g.verify(credentials)
		if err != nil {
			return nil, nil, err
		}
		if rpc.IsPeerProcedure(req.URL.Path) {
			return nil, nil, errPeersOnly()
		}
		if done, err = g.hold(grant, cut); err != nil {
			return nil, nil, err
		}
		c.name, c.grant = grant.Subject, grant
	}
	return context.WithValue(ctx, callerKey{}, c), done, nil
}

// FromPeer reports whether a request is the cluster's own work, as far as this
// node can tell: without TLS it has only the request's word.
func (g *Guard) FromPeer(req *http.Request) bool {
	if g.cfg.Keyring != nil {
		if _, isPeer := g.cfg.Keyring.Peer(req.TLS); !isPeer {
			return false
		}
	}
	return rpc.IsPeerProcedure(req.URL.Path) || rpc.FromNode(req.Header)
}

func errPeersOnly() error {
	return connect.NewError(connect.CodePermissionDenied, "only the cluster's own nodes may call this procedure")
}

func (g *Guard) verify(credentials string) (*token.Grant, error) {
	scheme, text, _ := strings.Cut(credentials, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, connect.NewError(connect.CodeUnauthenticated,
			"this cluster needs a token; make one with `braid token create`, and give it with --token or as `Authorization: Bearer TOKEN`")
	}
	keys := g.cfg.Keyring.TokenKeys()
	if grant := g.recall(keys, text, nil); grant != nil {
		return grant, nil
	}
	grant, err := token.Verify(strings.TrimSpace(text), keys)
	if err != nil {
		return nil, connect.NewError(connect.CodeUnauthenticated, err.Error())
	}
	return g.recall(keys, text, &grant), nil
}

// recall returns the grant remembered for a token under keys, after remembering
// fresh if that is set. Checking a signature costs more than most calls do.
func (g *Guard) recall(keys []ed25519.PublicKey, text string, fresh *token.Grant) *token.Grant {
	g.mu.Lock()
	defer g.mu.Unlock()
	sameKeys := slices.EqualFunc(keys, g.keys, func(a, b ed25519.PublicKey) bool { return a.Equal(b) })
	if !sameKeys || fresh != nil && len(g.verified) == maxVerified {
		g.keys = keys
		clear(g.verified)
	}
	if fresh != nil {
		g.verified[text] = fresh
	}
	return g.verified[text]
}

// hold checks that a token is in force, and watches it until done is called.
func (g *Guard) hold(grant *token.Grant, cut context.CancelCauseFunc) (done func(), err error) {
	lapsed := func(how string) error {
		return connect.Errorf(connect.CodeUnauthenticated, "the token %s; get a new one from `braid token create`", how)
	}
	expired := func() error { return lapsed("expired at " + grant.Expires.Format(time.RFC3339)) }
	revoked := func() error { return lapsed("has been revoked") }

	left := time.Until(grant.Expires)
	if left <= 0 {
		return nil, expired()
	}
	unwatch, ok := g.cfg.Revoked.Watch(grant.ID, func() { cut(revoked()) })
	if !ok {
		return nil, revoked()
	}
	expiry := time.AfterFunc(left, func() { cut(expired()) })
	return func() {
		expiry.Stop()
		unwatch()
	}, nil
}
