package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/apipb"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
)

// message is any message with a string field.
type message = apipb.Mixin

var (
	whoSpec   = connect.Spec{Procedure: "/test.Service/Who"}
	failSpec  = connect.Spec{Procedure: "/test.Service/Fail"}
	echoSpec  = connect.Spec{Procedure: "/test.Service/Echo", StreamType: connect.StreamTypeBidi}
	stallSpec = connect.Spec{Procedure: "/test.Service/Stall", StreamType: connect.StreamTypeBidi}
)

func handlers() *connect.Server {
	server := connect.NewServer()
	server.Register(flood(),
		connect.Method{Spec: whoSpec, Handler: func(ctx context.Context, _ connect.Spec, s connect.ServerStream) error {
			if err := s.Receive(&message{}); err != nil {
				return err
			}
			info, _ := connect.CallInfoForServerContext(ctx)
			header := info.RequestHeader()
			return s.Send(&message{Name: header.Get(rpc.HeaderCluster) + "/" + header.Get(rpc.HeaderNode), Root: info.PeerAddr})
		}},
		connect.Method{Spec: failSpec, Handler: func(context.Context, connect.Spec, connect.ServerStream) error { return errors.New("a bug") }},
		connect.Method{Spec: echoSpec, Handler: func(_ context.Context, _ connect.Spec, s connect.ServerStream) error {
			for {
				var m message
				if err := s.Receive(&m); err != nil {
					return err
				}
				if err := s.Send(&m); err != nil {
					return err
				}
			}
		}},
		connect.Method{Spec: stallSpec, Handler: func(ctx context.Context, _ connect.Spec, _ connect.ServerStream) error {
			<-ctx.Done()
			return ctx.Err()
		}})
	return server
}

type fixture struct {
	network *memnet.Network
	pool    *rpc.Pool
	target  rpc.Target
}

func simulate(t *testing.T, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New()
		server, err := rpc.Listen(rpc.ServerConfig{Network: network.Host("b"), Addr: "b:1"})
		require.NoError(t, err)
		served := make(chan error, 1)
		go func() { served <- server.Serve(rpc.Mux(handlers())) }()
		pool := rpc.NewPool(rpc.PoolConfig{
			Network: network.Host("a"), Self: "A", Server: handlers(), Cluster: func() string { return "C" },
		})
		defer func() {
			pool.Close()
			server.Close()
			require.NoError(t, <-served)
		}()
		test(t, fixture{network, pool, rpc.Target{Node: "B", Addr: "b:1"}})
	})
}

func (f fixture) who(t *testing.T, class rpc.Class) (*message, error) {
	var reply message
	return &reply, f.pool.Client(class, f.target).CallUnary(t.Context(), whoSpec, &message{}, &reply)
}

func (f fixture) echoing(ctx context.Context, t *testing.T) connect.ClientStream {
	stream, err := f.pool.Client(rpc.Copy, f.target).CallClientStream(ctx, echoSpec)
	require.NoError(t, err)
	require.NoError(t, stream.Send(&message{Name: "hello"}))
	var reply message
	require.NoError(t, stream.Receive(&reply))
	require.Equal(t, "hello", reply.GetName())
	return stream
}

func TestCallsNameTheirTargetAndShareAConnectionPerClass(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		var from []string
		for _, class := range []rpc.Class{rpc.Raft, rpc.Raft, rpc.Copy} {
			reply, err := f.who(t, class)
			require.NoError(t, err)
			require.Equal(t, "C/B", reply.GetName())
			from = append(from, reply.GetRoot())
		}
		require.Equal(t, from[0], from[1])
		require.NotEqual(t, from[0], from[2])
	})
}

func TestCallsToSelfNeedNoNetwork(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		f.target = rpc.Target{Node: "A", Addr: "nowhere:1"}
		_, err := f.who(t, rpc.Control)
		require.NoError(t, err)
	})
}

func TestBlackHoledStreamFailsWithinSecondsAndThePoolRecovers(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		stream := f.echoing(t.Context(), t)
		f.network.Cut("b", "a")
		start := time.Now()
		require.Error(t, stream.Receive(&message{}))
		require.LessOrEqual(t, time.Since(start), 5*time.Second)

		_, err := f.who(t, rpc.Copy)
		require.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
		require.ErrorAs(t, err, new(*rpc.DialError))

		f.network.Heal()
		_, err = f.who(t, rpc.Copy)
		require.NoError(t, err)
	})
}

func TestOnlyAHandlersVerdictIsAnAnswer(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		missing := connect.Spec{Procedure: "/test.Service/Missing"}
		require.True(t, rpc.Answered(f.pool.Client(rpc.Copy, f.target).CallUnary(t.Context(), missing, &message{}, &message{})))
		require.True(t, rpc.Answered(f.pool.Local().CallUnary(t.Context(), missing, &message{}, &message{})))

		uncoded := f.pool.Client(rpc.Copy, f.target).CallUnary(t.Context(), failSpec, &message{}, &message{})
		require.Equal(t, connect.CodeUnknown, connect.CodeOf(uncoded))
		require.True(t, rpc.Answered(uncoded))

		website, err := rpc.Listen(rpc.ServerConfig{Network: f.network.Host("c"), Addr: "c:1"})
		require.NoError(t, err)
		defer website.Close()
		go func() {
			assert.NoError(t, website.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") })))
		}()
		foreign := f.pool.Client(rpc.Copy, rpc.Target{Addr: "c:1"}).CallUnary(t.Context(), whoSpec, &message{}, &message{})

		stream := f.echoing(t.Context(), t)
		f.network.Cut("b", "a")
		broken := stream.Receive(&message{})
		_, undialled := f.who(t, rpc.Copy)
		for _, err := range []error{foreign, broken, undialled} {
			require.Error(t, err)
			require.False(t, rpc.Answered(err), "%v", err)
		}
		require.ErrorAs(t, rpc.Relay(undialled), new(*rpc.DialError))
	})
}

func TestCancellingUnblocksAnIdleStreamAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		stream := f.echoing(ctx, t)
		start := time.Now()
		err := stream.Receive(&message{})
		require.Equal(t, connect.CodeDeadlineExceeded, connect.CodeOf(err), err)
		require.Equal(t, time.Minute, time.Since(start))
	})
}

func TestClosingThePoolOrResettingTheLinkBreaksStreams(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		for _, fault := range []func(){func() { f.network.Reset("a", "b") }, f.pool.Close} {
			stream := f.echoing(t.Context(), t)
			fault()
			err := stream.Receive(&message{})
			require.Error(t, err)
			require.NotErrorIs(t, err, io.EOF)
		}
	})
}

func TestStalledStreamsDoNotHoldUpTheirConnection(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		megabyte := &message{Name: strings.Repeat("x", 1<<20)}
		for range 3 {
			stream, err := f.pool.Client(rpc.Copy, f.target).CallClientStream(t.Context(), stallSpec)
			require.NoError(t, err)
			go func() {
				for err := error(nil); err == nil; {
					err = stream.Send(megabyte)
				}
			}()
		}
		synctest.Wait()
		f.echoing(t.Context(), t)
	})
}

func TestACrowdOfCallsSharesAFewConnections(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		network := &countedDials{Host: f.network.Host("a")}
		f.pool = rpc.NewPool(rpc.PoolConfig{Network: network})
		defer f.pool.Close()
		const crowd = 4 * rpc.MaxConnectionStreams
		var calls sync.WaitGroup
		for range crowd {
			calls.Go(func() {
				stream, err := f.pool.Client(rpc.Read, f.target).CallClientStream(t.Context(), echoSpec)
				if assert.NoError(t, err) && assert.NoError(t, stream.Send(&message{})) {
					assert.NoError(t, stream.Receive(&message{})) // and it stays open
				}
			})
		}
		calls.Wait()
		require.Less(t, network.dials.Load(), int64(crowd/25))
	})
}

type countedDials struct {
	memnet.Host
	dials atomic.Int64
}

func (n *countedDials) Dial(ctx context.Context, addr string) (net.Conn, error) {
	n.dials.Add(1)
	return n.Host.Dial(ctx, addr)
}

func TestCallsThatQueueForADeadAddressFailTogether(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		f.network.Isolate("b")
		for range 2 {
			start := time.Now()
			var calls sync.WaitGroup
			for range 10 {
				calls.Go(func() {
					_, err := f.who(t, rpc.Control)
					assert.ErrorContains(t, err, "no answer within 2s")
				})
			}
			calls.Wait()
			require.Equal(t, 2*time.Second, time.Since(start))
		}
	})
}

func TestDelayAppliesToOneDirection(t *testing.T) {
	simulate(t, func(t *testing.T, f fixture) {
		_, err := f.who(t, rpc.Control)
		require.NoError(t, err)
		f.network.Delay("a", "b", 40*time.Millisecond)
		start := time.Now()
		_, err = f.who(t, rpc.Control)
		require.NoError(t, err)
		require.Equal(t, 40*time.Millisecond, time.Since(start))
	})
}

func TestJSONWithAnUnknownFieldIsRefused(t *testing.T) {
	req := httptest.NewRequest(http.MethodPost, whoSpec.Procedure, strings.NewReader(`{"label": "x"}`))
	req.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	rpc.Mux(handlers()).ServeHTTP(reply, req)
	require.Equal(t, http.StatusBadRequest, reply.Code)
	require.Contains(t, reply.Body.String(), "label")
}

func TestRelayMakesAPeersVerdictOurOwn(t *testing.T) {
	detail := &connect.ErrorDetail{Type: "test.Detail"}
	remote := connect.NewError(connect.CodeNotFound, "gone").WithDetail(detail).WithRemote()
	own, ok := errors.AsType[*connect.Error](rpc.Relay(remote))
	require.True(t, ok)
	require.False(t, own.IsRemote())
	require.EqualError(t, own, "not_found: gone")
	require.Equal(t, []*connect.ErrorDetail{detail}, own.Details())
	require.NoError(t, rpc.Relay(nil))
}

func TestPeerProceduresAreKnownByTheirServiceName(t *testing.T) {
	require.True(t, rpc.IsPeerProcedure("/braid.replication.v1.PeerRaftService/Step"))
	require.False(t, rpc.IsPeerProcedure("/braid.membership.v1.MembershipService/PeerCount"))
	require.False(t, rpc.IsPeerProcedure("/"))
}
