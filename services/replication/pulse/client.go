package pulse

import (
	"context"
	"errors"
	"io"
	"sync"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
)

// Client reaches a node with calls that fail at once if it is down, and as soon as it goes
// down, so that nobody waits on a node that has hung. Its streams must be closed.
func (m *Monitor) Client(class rpc.Class, node string) *connect.Client {
	return connect.NewClient(transport{m, class, node})
}

type transport struct {
	monitor *Monitor
	class   rpc.Class
	node    string
}

func (t transport) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	v, done := t.monitor.verdict(ctx, t.node)
	if v.err != nil {
		done()
		return nil, v.err
	}
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(v.up, cancel)
	s := &stream{node: t.node, up: v.up, release: sync.OnceFunc(func() { unhook(); cancel(); done() })}
	client, err := t.monitor.directory.Client(t.class, t.node)
	if err == nil {
		s.ClientStream, err = client.CallClientStream(ctx, spec)
	}
	if err != nil {
		s.release()
		return nil, down(t.node, err)
	}
	return s, nil
}

type stream struct {
	connect.ClientStream
	node    string
	up      context.Context
	release func()
}

func (s *stream) Send(msg any) error {
	err := s.ClientStream.Send(msg)
	if err != nil {
		defer s.release() // Connect does not close a server stream whose request failed
	}
	return s.explain(err)
}

func (s *stream) Receive(msg any) error { return s.explain(s.ClientStream.Receive(msg)) }

func (s *stream) Close() error {
	defer s.release()
	return s.ClientStream.Close()
}

func (s *stream) explain(err error) error {
	if err != nil && !errors.Is(err, io.EOF) && s.up.Err() != nil {
		return down(s.node, errSilent)
	}
	return err
}
