package node

import (
	"context"
	"fmt"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
)

// service is something that runs for as long as the node.
type service struct {
	name    string
	stage   *notify.Tasks
	run     func(context.Context) error
	ready   func() error // may be nil
	started bool
}

// hosted is the shape of the four services.
type hosted interface {
	Register(*connect.Server)
	Run(context.Context) error
	Ready() error
}

func (n *Node) host(server *connect.Server, name string, stage *notify.Tasks, s hosted) {
	s.Register(server)
	n.services = append(n.services, service{name: name, stage: stage, run: s.Run, ready: s.Ready})
}

func (n *Node) startServices(stage *notify.Tasks) {
	for i := range n.services {
		if s := &n.services[i]; s.stage == stage && !s.started {
			s.started = true
			n.run(stage, s.name, s.run)
		}
	}
}

func (n *Node) readiness(stage *notify.Tasks) error {
	for i := range n.services {
		if s := &n.services[i]; s.stage == stage && s.ready != nil {
			if err := s.ready(); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
	}
	return nil
}

func (n *Node) run(tasks *notify.Tasks, name string, run func(context.Context) error) {
	tasks.Go(func(ctx context.Context) {
		if err := run(ctx); err != nil && ctx.Err() == nil {
			n.stop(abruptly, fmt.Errorf("%s: %w", name, err))
		}
	})
}
