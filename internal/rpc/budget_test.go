package rpc_test

import (
	"cmp"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
)

var floodSpec = connect.Spec{Procedure: "/test.Service/Flood", StreamType: connect.StreamTypeServer}

// flood greets its caller, and sends a large message for each character of the request. Two fit in its budget.
func flood() connect.Method {
	budget, body := rpc.NewSendBudget(2), &message{Name: string(make([]byte, 5<<20))} // more than a stream's window
	return connect.Method{Spec: floodSpec, Handler: func(ctx context.Context, _ connect.Spec, s connect.ServerStream) error {
		var request message
		err := cmp.Or(s.Receive(&request), s.Send(&message{}))
		for i := 0; i < len(request.GetName()) && err == nil; i++ {
			var grant *rpc.Grant
			if grant, err = budget.Acquire(ctx, 1); err == nil {
				err = grant.Send(func() error { return s.Send(body) })
			}
		}
		return err
	}}
}

// flooded returns once the server has sent what it can.
func (f fixture) flooded(t *testing.T, messages string) connect.ClientStream {
	stream, err := f.pool.Client(rpc.Read, f.target).CallServerStream(t.Context(), floodSpec, &message{Name: messages})
	require.NoError(t, err)
	t.Cleanup(func() { stream.Close() })
	require.NoError(t, stream.Receive(&message{}))
	synctest.Wait()
	return stream
}

func TestStalledReadersAreResetOnlyForAnothersSake(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		first, second := f.flooded(t, ".."), f.flooded(t, ".")
		time.Sleep(time.Minute)
		require.NoError(t, first.Receive(&message{}))
		synctest.Wait()

		require.NoError(t, f.flooded(t, ".").Receive(&message{}))
		require.Error(t, second.Receive(&message{}))
	})
}

func TestSlowReaderIsNotResetWhileOthersAreServed(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		slow := f.flooded(t, ".")
		var queue []connect.ClientStream
		for range 6 {
			queue = append(queue, f.flooded(t, "."))
		}
		for _, stream := range queue {
			time.Sleep(300 * time.Millisecond)
			require.NoError(t, stream.Receive(&message{}))
		}
		require.NoError(t, slow.Receive(&message{}))
	})
}

func TestACallThatHasBeenEndedGetsNoRoomThoughThereIsSome(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := rpc.NewSendBudget(2).Acquire(ctx, 1)
	require.ErrorIs(t, err, context.Canceled)
}
