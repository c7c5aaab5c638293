package client

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/shortcut"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	// hedgeAfter is how long an entry may be silent before the next one is asked as well.
	hedgeAfter = 200 * time.Millisecond
	// hedgeBusyAfter applies while the entry answers other calls. Hedging would only add load.
	hedgeBusyAfter = 3 * time.Second
	// attemptTimeout outlasts the time for which a node itself retries a call.
	attemptTimeout = 10 * time.Second
)

// question is a call that any process of the cluster answers.
type question[Response any] struct {
	call func(context.Context, *connect.Client) (Response, error)
	// topic is the one that the call is about, if any.
	topic string
	// wait is how long the request allows the cluster to hold it.
	wait time.Duration
	// once marks a call that changes something. It is repeated only if it cannot have arrived.
	once bool
	// deadline is when to give up, if that is not the client's timeout from now.
	deadline time.Time
	// cause is the failure that led to the question, if any.
	cause error
}

// newQuestion makes a question of a generated client's method.
func newQuestion[Service, Request, Response any](
	service func(*connect.Client) Service, method func(Service, context.Context, Request) (Response, error), request Request,
) question[Response] {
	return question[Response]{topic: shortcut.Topic(request), call: func(ctx context.Context, peer *connect.Client) (Response, error) {
		return method(service(peer), ctx, request)
	}}
}

func routeCall[Request, Response any](
	method func(logv1connect.RouteServiceClient, context.Context, Request) (Response, error), request Request,
) question[Response] {
	return newQuestion(logv1connect.NewRouteServiceClient, method, request)
}

type answer[Response any] struct {
	from     rpc.Target
	response Response
	err      error
}

// ask puts the question to one entry after another, without waiting for a silent one, until it
// has a response or a final error.
func (q question[Response]) ask(ctx context.Context, c *Client) (none Response, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if q.deadline.IsZero() {
		q.deadline = time.Now().Add(q.wait + c.timeout)
	}
	var (
		expired     = time.After(time.Until(q.deadline))
		next        = time.NewTimer(0)
		answers     = make(chan answer[Response])
		asked       []rpc.Target // and silent so far
		since       time.Time    // when the last of them was asked; zero after a failure
		unreachable = map[rpc.Target]error{}
		failing     trouble
	)
	for {
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case <-c.closing:
			return none, ErrClosed
		case <-expired:
			return none, gaveUp(c.timeout, cmp.Or(failing.last, q.cause))
		case <-next.C:
			if !since.IsZero() {
				latest := asked[len(asked)-1]
				if silence := c.entries.silence(latest); silence < hedgeAfter && time.Since(since) < q.wait+hedgeBusyAfter {
					next.Reset(hedgeAfter - silence)
					continue
				}
				c.entries.failed(latest.Addr)
			}
			if target, ok := c.entryFor(q.topic, asked); ok {
				asked, since = append(asked, target), time.Now()
				c.spawn(ctx, func(ctx context.Context) { q.attempt(ctx, c, target, answers) })
				if !q.once {
					next.Reset(q.wait + hedgeAfter)
				}
			}
		case a := <-answers:
			if a.err == nil || final(a.err) {
				c.entries.succeeded(a.from)
				return a.response, a.err
			}
			c.entries.failed(a.from.Addr)
			asked, since = slices.DeleteFunc(asked, func(t rpc.Target) bool { return t == a.from }), time.Time{}
			_, unsent := errors.AsType[*rpc.DialError](a.err)
			unformed := Reason(a.err) == logv1.Reason_REASON_NOT_FORMED
			if !rpc.Answered(a.err) || unformed {
				if unreachable[a.from] = a.err; c.entries.hopeless(len(unreachable)) {
					return none, neverReached(unreachable)
				}
			}
			if q.once && !unsent && !unformed {
				return none, unsettled(a.err)
			}
			next.Reset(failing.note(a.err))
		}
	}
}

// change is ask for a call that must not be carried out twice.
func (q question[Response]) change(ctx context.Context, c *Client) (none Response, _ error) {
	// It cannot be hedged, so a call that can finds an entry that answers.
	if c.entries.uncertain() {
		if _, err := (question[struct{}]{call: ping}).ask(ctx, c); err != nil {
			return none, err
		}
	}
	q.once = true
	return q.ask(ctx, c)
}

func (q question[Response]) attempt(ctx context.Context, c *Client, target rpc.Target, answers chan<- answer[Response]) {
	limited, cancel := context.WithTimeout(ctx, q.wait+attemptTimeout)
	defer cancel()
	a := answer[Response]{from: target}
	var peer *connect.Client
	if peer, a.err = c.network.client(rpc.Control, target); a.err == nil {
		limited, info := connect.NewClientContext(limited)
		if a.response, a.err = q.call(limited, peer); a.err == nil && q.topic != "" {
			c.heedShortcut(info.ResponseHeader().Get(shortcut.Header))
		}
	}
	c.shortcuts.note(target.Addr, a.err == nil || final(a.err))
	select {
	case answers <- a:
	case <-ctx.Done():
	}
}

// neverReached explains why none of the given addresses leads to a cluster.
func neverReached(failures map[rpc.Target]error) error {
	errs := slices.Collect(maps.Values(failures))
	causes := make([]string, len(errs))
	for i, err := range errs {
		if rpc.Answered(err) {
			return err // the cluster is there, and says what it lacks
		}
		causes[i] = describe(err)
	}
	slices.Sort(causes)
	return connect.Errorf(connect.CodeUnavailable,
		"cannot reach the cluster (%s); check that it is running, its address, and whether it uses TLS",
		strings.Join(causes, "; ")).WithCause(errors.Join(errs...))
}
