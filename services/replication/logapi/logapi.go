// Package logapi serves LogService, the plain API, by running the Go client for its callers.
//
// A call that reads takes its pages (reading.go) from a consumer, which waits for the next page
// of a backlog (parked.go). At the end of a topic all calls share one consumer (tail.go), and
// what it has read (recent.go).
//
// It has no protocol logic of its own, and keeps nothing that a restart would lose. It must
// never hold records for a reader outside its budgets, however many readers wait or stall.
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
	recent    recent
	parked    parked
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
		s.recent.clear()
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
