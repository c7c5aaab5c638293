package duplex_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

var echoSpec = connect.Spec{Procedure: "/test.Echo/Echo", StreamType: connect.StreamTypeBidi}

type fixture struct {
	connect.ClientStream
	network *memnet.Network
	server  *rpc.Server
	ended   chan error // what the handler returned
}

func echo(stream connect.ServerStream) error {
	for {
		req := &logv1.AppendRequest{}
		if err := stream.Receive(req); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(req.GetAppends()) == 0 {
			return connect.NewError(connect.CodeNotFound, "nothing to echo")
		}
		if err := stream.Send(req); err != nil {
			return err
		}
	}
}

func withStream(t *testing.T, use func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := fixture{network: memnet.New(), ended: make(chan error, 1)}
		handlers := connect.NewServer()
		handlers.Register(connect.Method{Spec: echoSpec, Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
			err := echo(stream)
			f.ended <- err
			return err
		}})
		var err error
		f.server, err = rpc.Listen(rpc.ServerConfig{Network: f.network.Host("server"), Addr: "server:1"})
		require.NoError(t, err)
		defer f.server.Close()
		go f.server.Serve(rpc.Mux(handlers)) //nolint:errcheck // it ends with Close
		pool := rpc.NewPool(rpc.PoolConfig{Network: f.network.Host("client")})
		defer pool.Close()
		f.ClientStream, err = pool.Client(rpc.Append, rpc.Target{Addr: "server:1"}).CallClientStream(t.Context(), echoSpec)
		require.NoError(t, err)
		defer f.Close()
		use(t, f)
	})
}

func request(sizes ...int) *logv1.AppendRequest {
	req := &logv1.AppendRequest{}
	for i, size := range sizes {
		req.Appends = append(req.Appends, &logv1.Append{Id: uint64(i), Topic: "t", Batch: bytes.Repeat([]byte{byte(i)}, size)})
	}
	return req
}

func TestMessagesArriveWholeAfterAnyIdleTime(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		sent, got := request(3, 0, 1<<20, 40_000), &logv1.AppendRequest{}
		for range 2 {
			require.NoError(t, f.Send(sent))
			require.NoError(t, f.Receive(got))
			require.True(t, proto.Equal(request(3, 0, 1<<20, 40_000), got))
			time.Sleep(time.Minute)
		}
		require.NoError(t, f.CloseSend())
		require.ErrorIs(t, f.Receive(got), io.EOF)
	})
}

func TestTheHandlersVerdictReachesTheCaller(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.Send(request()))
		require.EqualError(t, f.Receive(request()), "not_found: nothing to echo")
	})
}

func TestAnOversizedMessageIsRefused(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		require.NoError(t, f.Send(request(rpc.MaxMessageBytes/2, rpc.MaxMessageBytes/2)))
		require.Equal(t, connect.CodeResourceExhausted, connect.CodeOf(<-f.ended))
	})
}

func TestBothEndsGiveUpOnABlackHole(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.network.Isolate("server")
		require.Equal(t, connect.CodeUnavailable, connect.CodeOf(f.Receive(request())))
		require.Equal(t, connect.CodeUnavailable, connect.CodeOf(<-f.ended))
	})
}

func TestAClosingServerNeverLooksLikeACleanEnd(t *testing.T) {
	withStream(t, func(t *testing.T, f fixture) {
		f.server.Close()
		require.Equal(t, connect.CodeUnavailable, connect.CodeOf(f.Receive(request())))
	})
}
