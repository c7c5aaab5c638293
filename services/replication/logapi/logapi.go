// Package logapi serves LogService, the plain API, by running the Go client for its callers.
//
// It has no protocol logic of its own, and keeps nothing that a restart would lose. It must
// never hold records for a reader outside its budget, however many readers wait or stall.
package logapi

import (
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/semaphore"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	// timeout is how long a call is retried while its topic is unavailable.
	timeout = 30 * time.Second
	// responseBudgetBytes bounds the responses that are being built or sent.
	responseBudgetBytes = 128 << 20
	// sweepEvery is the least time for which a topic's producer and tail outlive their last call.
	sweepEvery = 30 * time.Second
)

// Service is the plain API of one node.
type Service struct {
	client    *client.Client
	responses *rpc.SendBudget
	tasks     *notify.Tasks
	producers shared[*client.Producer]
	tails     shared[*tail]
	members   *semaphore.Weighted
}

// New returns a service that reaches the cluster through peers. Run must follow.
func New(peers client.Peers) *Service {
	s := &Service{
		client:    client.Within(peers, client.Config{Timeout: timeout}),
		responses: rpc.NewSendBudget(responseBudgetBytes),
		tasks:     notify.NewTasks(context.Background()),
		members:   semaphore.NewWeighted(maxMembers),
	}
	s.producers.open = func(topic string) (*client.Producer, func()) {
		return s.client.Producer(topic, client.ProducerConfig{}), func() {}
	}
	s.tails.open = s.openTail
	return s
}

// Register adds LogService to server.
func (s *Service) Register(server *connect.Server) {
	handlers := connect.NewServer()
	logv1connect.RegisterLogServiceHandler(handlers, s)
	for spec := range handlers.Specs() {
		server.Register(connect.Method{Spec: spec, Handler: func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
			r := &reply{ServerStream: stream}
			defer r.release()
			info, _ := connect.CallInfoForServerContext(ctx)
			return verdict(handlers.Call(context.WithValue(ctx, replyKey{}, r), spec.Procedure, info, r))
		}})
	}
}

// Run lets go of idle topics until ctx ends, and then fails the calls that are left.
func (s *Service) Run(ctx context.Context) {
	for notify.Wait(ctx, nil, sweepEvery) {
		s.producers.sweep()
		s.tails.sweep()
	}
	s.client.Close()
	s.tasks.Stop()
}

// verdict makes an error of the client this node's own.
func verdict(err error) error {
	if errors.Is(err, client.ErrClosed) {
		return connect.NewError(connect.CodeUnavailable, "this node is stopping; call another")
	}
	return rpc.Relay(err)
}

// reply is a call's stream. It sends each response under the grant that the response was built
// under, which a unary handler cannot do, since it has returned by then.
type reply struct {
	connect.ServerStream
	grant *rpc.Grant
}

type replyKey struct{}

// reserve waits for room for the next response of the call in ctx.
func (s *Service) reserve(ctx context.Context, bytes int64) (r *reply, err error) {
	r = ctx.Value(replyKey{}).(*reply)
	r.release()
	r.grant, err = s.responses.Acquire(ctx, bytes)
	return r, err
}

func (r *reply) Send(message any) error {
	if r.grant == nil {
		return r.ServerStream.Send(message)
	}
	defer r.release()
	return r.grant.Send(func() error { return r.ServerStream.Send(message) })
}

func (r *reply) release() {
	if r.grant != nil {
		r.grant.Release()
	}
	r.grant = nil
}
