package sim

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

// Message is a request that a node is about to act on, or a reply that it is about to send.
// Calls that a node makes to itself count too.
type Message struct {
	// Procedure is a constant such as replicationv1connect.PeerCopyServiceFenceProcedure.
	Procedure string
	// Caller and Server are node names, or ClientHost.
	Caller, Server string
	Reply          bool
	Body           proto.Message
}

// Of reports whether the message belongs to a service, which is given by its full name.
func (m Message) Of(service string) bool { return strings.HasPrefix(m.Procedure, "/"+service+"/") }

// Match selects messages.
type Match func(Message) bool

// Requests matches the requests of a procedure, to any of servers or with none to all.
func Requests(procedure string, servers ...*Node) Match { return match(procedure, false, servers) }

// Replies matches the replies of a procedure, from any of servers or with none from all.
func Replies(procedure string, servers ...*Node) Match { return match(procedure, true, servers) }

func match(procedure string, reply bool, servers []*Node) Match {
	return func(m Message) bool {
		return m.Procedure == procedure && m.Reply == reply &&
			(len(servers) == 0 || slices.ContainsFunc(servers, func(n *Node) bool { return n.Name == m.Server }))
	}
}

// Rule acts on matching messages until it is lifted.
type Rule struct {
	match Match
	act   func(context.Context, *Rule, Message) error
	hooks *hooks
	hits  atomic.Int64
	hit   chan struct{}

	lifted context.Context
	lift   context.CancelFunc
}

// Hit is closed once the rule has met a message.
func (r *Rule) Hit() <-chan struct{} { return r.hit }

// Hits counts the messages that the rule has met.
func (r *Rule) Hits() int { return int(r.hits.Load()) }

// Lift ends the rule, and lets go what it holds.
func (r *Rule) Lift() {
	r.lift()
	r.hooks.mu.Lock()
	defer r.hooks.mu.Unlock()
	r.hooks.rules = slices.DeleteFunc(slices.Clone(r.hooks.rules), func(other *Rule) bool { return other == r })
}

// Intercept calls act on the server's goroutine for each matching message. It may wait, or kill
// any node. An error of its fails the call.
func (c *Cluster) Intercept(match Match, act func(context.Context, Message) error) *Rule {
	return c.hooks.add(match, func(ctx context.Context, _ *Rule, m Message) error { return act(ctx, m) })
}

// Once calls act for the first matching message only, and then lets it through.
func (c *Cluster) Once(match Match, act func(Message)) *Rule {
	var done atomic.Bool
	return c.hooks.add(match, func(_ context.Context, r *Rule, m Message) error {
		if !done.Swap(true) {
			r.Lift()
			act(m)
		}
		return nil
	})
}

// Drop fails the calls of matching messages. If a reply is dropped, the call has had its effect.
func (c *Cluster) Drop(match Match) *Rule {
	return c.Intercept(match, func(context.Context, Message) error {
		return connect.Errorf(connect.CodeUnavailable, "the simulator dropped the message")
	})
}

// Hold keeps matching messages back until the rule is lifted or their caller gives up.
func (c *Cluster) Hold(match Match) *Rule {
	return c.hooks.add(match, func(ctx context.Context, r *Rule, _ Message) error {
		select {
		case <-r.lifted.Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// HidePrimary drops all that coordinators send to a node, while producers and followers go on
// reaching it. Its segments are sealed behind its back.
func (c *Cluster) HidePrimary(n *Node) *Rule {
	return c.Drop(func(m Message) bool {
		return m.Server == n.Name && !m.Reply && m.Procedure != replicationv1connect.PeerCopyServiceFetchBatchesProcedure &&
			(m.Of(replicationv1connect.PeerPrimaryServiceName) || m.Of(replicationv1connect.PeerCopyServiceName))
	})
}

// hooks is the rules in force.
type hooks struct {
	mu    sync.Mutex
	rules []*Rule // replaced, never changed
}

func (h *hooks) add(match Match, act func(context.Context, *Rule, Message) error) *Rule {
	r := &Rule{match: match, act: act, hooks: h, hit: make(chan struct{})}
	r.lifted, r.lift = context.WithCancel(context.Background())
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rules = append(slices.Clip(h.rules), r)
	return r
}

func (h *hooks) current() []*Rule {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rules
}

func (h *hooks) clear() {
	for _, r := range h.current() {
		r.Lift()
	}
}

func (h *hooks) interceptor(alive context.Context, server string) connect.ServerInterceptor {
	return func(next connect.ServerFunc) connect.ServerFunc {
		return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			call := Message{Procedure: spec.Procedure, Caller: server, Server: server}
			if info, ok := connect.CallInfoForServerContext(ctx); ok && info.PeerAddr != "" {
				call.Caller, _, _ = net.SplitHostPort(info.PeerAddr)
			}
			return next(ctx, spec, &hookedStream{ServerStream: stream, hooks: h, ctx: ctx, alive: alive, call: call})
		}
	}
}

type hookedStream struct {
	connect.ServerStream
	hooks      *hooks
	ctx, alive context.Context
	call       Message
}

func (s *hookedStream) Receive(body any) error {
	if err := s.ServerStream.Receive(body); err != nil {
		return err
	}
	return s.apply(body, false)
}

func (s *hookedStream) Send(body any) error {
	if err := s.apply(body, true); err != nil {
		return err
	}
	return s.ServerStream.Send(body)
}

func (s *hookedStream) apply(body any, reply bool) error {
	m := s.call
	m.Reply, m.Body = reply, body.(proto.Message)
	for _, r := range s.hooks.current() {
		if s.alive.Err() != nil || !r.match(m) {
			continue
		}
		if r.hits.Add(1) == 1 {
			close(r.hit)
		}
		if err := r.act(s.ctx, r, m); err != nil {
			return err
		}
	}
	return s.alive.Err()
}
