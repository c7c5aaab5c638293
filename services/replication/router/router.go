// Package router brings a call to the coordinator that must answer it, from whichever node it
// arrived at. It finds the vnode from the request's vnode, topic or name field, follows that
// vnode's leadership, and retries through elections and splits.
//
// It never looks further into a message, so a new procedure needs nothing here.
package router

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"
	"unicode/utf8"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/shortcut"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/pulse"
)

const (
	// headerVnode marks a call that has been routed, and must not be routed again.
	headerVnode = "Braid-Vnode"
	// headerRequest is the same in every attempt of a call.
	headerRequest = "Braid-Request"
	maxRequestID  = 64

	retryFirst = time.Millisecond
	retryLast  = 25 * time.Millisecond
	// patience is how long a call is retried. It outlasts an election or a vnode split.
	patience = 8 * time.Second
)

// Config is what a Router needs.
type Config struct {
	// Node is this node's id.
	Node string
	// Ring is the newest ring known here.
	Ring func() (ring.Topology, bool)
	// Address is the one that a node gives to clients.
	Address func(node string) string
	// Leader is a vnode's leader as this node's own replica knows it, or "".
	Leader  func(vnode uint32) string
	Monitor *pulse.Monitor
	// Handlers holds the procedures that run on a coordinator. Each must be safe to repeat.
	Handlers *connect.Server
}

// Router fronts a node's coordinator procedures.
type Router struct {
	Config
	local   *connect.Client
	leaders sync.Map // vnode to the node that last answered for it
}

// New returns a router.
func New(cfg Config) *Router {
	return &Router{Config: cfg, local: connect.NewClient(connectinprocess.New(cfg.Handlers))}
}

// Register offers on server every procedure that Handlers has by now.
func (r *Router) Register(server *connect.Server) {
	for spec := range r.Handlers.Specs() {
		server.Register(connect.Method{Spec: spec, Handler: r.serve})
	}
}

// Vnode is the vnode that the call in ctx was routed to.
func Vnode(ctx context.Context) uint32 {
	vnode, _ := strconv.ParseUint(header(ctx, headerVnode), 10, 32)
	return uint32(vnode)
}

// RequestID is the same for every attempt of the call in ctx.
func RequestID(ctx context.Context) string { return header(ctx, headerRequest) }

func header(ctx context.Context, name string) string {
	if info, ok := connect.CallInfoForServerContext(ctx); ok {
		return info.RequestHeader().Get(name)
	}
	return ""
}

// call is one request on its way to a coordinator.
type call struct {
	spec     connect.Spec
	request  proto.Message
	id       string
	reply    connect.ServerStream
	answered bool // something has been sent back, so no other attempt may follow
}

func (r *Router) serve(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
	c := &call{spec: spec, request: newMessage(spec, protoreflect.MethodDescriptor.Input), id: RequestID(ctx), reply: stream}
	if err := stream.Receive(c.request); err != nil {
		return err
	}
	if !validID(c.id) {
		c.id = rand.Text()
	}
	if vnode := Vnode(ctx); vnode != 0 || !addressed(c.request) {
		return rpc.Relay(c.attempt(ctx, r.local, vnode))
	}
	return rpc.Relay(r.route(ctx, c))
}

func validID(id string) bool { return id != "" && len(id) <= maxRequestID && utf8.ValidString(id) }

func (r *Router) route(ctx context.Context, c *call) error {
	var (
		search   search
		deadline time.Time
	)
	for delay := retryFirst; ; delay = min(2*delay, retryLast) {
		vnode, node, err := r.choose(c.request, &search)
		if err != nil {
			return err
		}
		client := r.local
		if node != r.Node {
			client = r.Monitor.Client(rpc.Control, node)
		}
		r.offerShortcut(ctx, c, vnode, node)
		err = c.attempt(ctx, client, vnode.ID)
		if c.answered || !passing(err) {
			r.leaders.Store(vnode.ID, node)
			return err
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(patience)
		} else if time.Now().After(deadline) {
			return unavailable(vnode.ID, err)
		}
		if !search.learn(node, err) && !notify.Wait(ctx, nil, delay) {
			return ctx.Err()
		}
	}
}

// offerShortcut has the answer to the next attempt say where that went, unless it stays here.
func (r *Router) offerShortcut(ctx context.Context, c *call, vnode ring.Vnode, node string) {
	info, _ := connect.CallInfoForServerContext(ctx)
	if node == r.Node || shortcut.Topic(c.request) == "" {
		info.ResponseHeader().Delete(shortcut.Header)
	} else {
		info.ResponseHeader().Set(shortcut.Header, shortcut.Shortcut{Arc: vnode.Arc, Addr: r.Address(node)}.String())
	}
}

func (c *call) attempt(ctx context.Context, client *connect.Client, vnode uint32) error {
	ctx, info := connect.NewClientContext(ctx)
	info.RequestHeader().Set(headerVnode, strconv.FormatUint(uint64(vnode), 10))
	info.RequestHeader().Set(headerRequest, c.id)
	if c.spec.StreamType == connect.StreamTypeUnary {
		response := newMessage(c.spec, protoreflect.MethodDescriptor.Output)
		if err := client.CallUnary(ctx, c.spec, c.request, response); err != nil {
			return err
		}
		return c.send(response)
	}
	stream, err := client.CallServerStream(ctx, c.spec, c.request)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		response := newMessage(c.spec, protoreflect.MethodDescriptor.Output)
		if err := stream.Receive(response); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := c.send(response); err != nil {
			return err
		}
	}
}

func (c *call) send(response proto.Message) error {
	c.answered = true
	return c.reply.Send(response)
}

func newMessage(spec connect.Spec, side func(protoreflect.MethodDescriptor) protoreflect.MessageDescriptor) proto.Message {
	// Generated code registers the messages of every procedure.
	messageType, _ := protoregistry.GlobalTypes.FindMessageByName(side(spec.Schema.(protoreflect.MethodDescriptor)).FullName())
	return messageType.New().Interface()
}

// passing reports whether err is a fault of the way there, and not the coordinator's verdict.
func passing(err error) bool {
	if err == nil || fault.Reason(err) == logv1.Reason_REASON_TOO_FEW_NODES {
		return false
	}
	switch connect.CodeOf(err) {
	case connect.CodeUnavailable, connect.CodeCanceled, connect.CodeDeadlineExceeded, connect.CodeUnknown, connect.CodeInternal:
		return true
	default:
		return false
	}
}

func unavailable(vnode uint32, last error) error {
	err := connect.Errorf(connect.CodeUnavailable,
		"vnode %d has not served for %s (%v); a majority of its nodes must be up: see `braid cluster status`", vnode, patience, last)
	return fault.With(err, &logv1.ErrorDetail{InDoubt: true})
}
