package pulse_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/pulse"
)

// patient is the one node that a monitor can reach.
type patient struct {
	pulse.Heart
	client  *connect.Client
	trouble atomic.Value
	hung    atomic.Bool
	streams atomic.Int32
}

func (p *patient) Client(rpc.Class, string) (*connect.Client, error) { return p.client, nil }
func (*patient) Changed() <-chan struct{}                            { return nil }

func (p *patient) intercept(next connect.ServerFunc) connect.ServerFunc {
	return func(ctx context.Context, spec connect.Spec, stream connect.ServerStream) error {
		p.streams.Add(1)
		defer p.streams.Add(-1)
		return next(ctx, spec, muted{stream, &p.hung})
	}
}

type muted struct {
	connect.ServerStream
	hung *atomic.Bool
}

func (m muted) Send(msg any) error {
	if m.hung.Load() {
		return nil
	}
	return m.ServerStream.Send(msg)
}

func watching(t *testing.T, test func(*testing.T, *pulse.Monitor, *patient)) {
	synctest.Test(t, func(t *testing.T) {
		p := &patient{}
		p.trouble.Store("")
		p.Status = func() *replicationv1.NodeStatus { return &replicationv1.NodeStatus{Trouble: p.trouble.Load().(string)} }
		server := connect.NewServer(p.intercept)
		replicationv1connect.RegisterPeerPulseServiceHandler(server, p)
		p.client = connect.NewClient(connectinprocess.New(server))
		tasks := notify.NewTasks(t.Context())
		defer tasks.Stop()
		monitor := pulse.NewMonitor(p, tasks)
		require.True(t, monitor.Healthy(t.Context(), "n"))
		test(t, monitor, p)
	})
}

func TestANodeInTroubleIsUpButNotHealthy(t *testing.T) {
	watching(t, func(t *testing.T, monitor *pulse.Monitor, p *patient) {
		changed := monitor.Changed()
		p.trouble.Store("the disk is full")
		<-changed
		status, err := monitor.Status(t.Context(), "n")
		require.NoError(t, err)
		require.Equal(t, "the disk is full", status.GetTrouble())
		require.False(t, monitor.Healthy(t.Context(), "n"))
	})
}

func TestCallsToASilentNodeFailUntilItBeatsAgain(t *testing.T) {
	watching(t, func(t *testing.T, monitor *pulse.Monitor, p *patient) {
		p.hung.Store(true)
		stream, err := replicationv1connect.NewPeerPulseServiceClient(monitor.Client(rpc.Control, "n")).Pulse(t.Context(), &replicationv1.PulseRequest{})
		require.NoError(t, err)
		defer stream.Close()
		_, err = stream.Receive()
		require.ErrorContains(t, err, "node n is down: it has stopped answering")

		synctest.Wait()
		changed := monitor.Changed()
		require.False(t, monitor.Healthy(t.Context(), "n"))
		p.hung.Store(false)
		<-changed
		require.True(t, monitor.Healthy(t.Context(), "n"))
	})
}

func TestANodeThatNobodyAsksAboutIsNoLongerWatched(t *testing.T) {
	watching(t, func(t *testing.T, monitor *pulse.Monitor, p *patient) {
		require.EqualValues(t, 1, p.streams.Load())
		time.Sleep(2 * time.Minute)
		require.Zero(t, p.streams.Load())
		require.True(t, monitor.Healthy(t.Context(), "n"))
	})
}
