package node

import (
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
)

const (
	createTopic = "/braid.log.v1.TopicService/CreateTopic"
	listMembers = "/braid.membership.v1.MembershipService/ListMembers"
	getTopology = "/braid.topology.v1.TopologyService/GetTopology"
)

func whoAnswers(t *testing.T, client *connect.Client) (string, error) {
	reply, err := membershipv1connect.NewMembershipServiceClient(client).ListMembers(t.Context(), &membershipv1.ListMembersRequest{})
	return reply.GetSelf(), err
}

// appendStream is a full-duplex call, on which each batch gets an answer.
type appendStream interface {
	Send(*logv1.AppendRequest) error
	Receive() (*logv1.AppendResponse, error)
}

// openAppend returns a stream that has been answered once, for the topic "orders".
func openAppend(t *testing.T, client *connect.Client) appendStream {
	stream, err := logv1connect.NewBatchServiceClient(client).Append(t.Context())
	require.NoError(t, err)
	require.NoError(t, appendTo(stream, "orders"))
	return stream
}

// appenders returns a client for each way in which batches reach a node: over
// HTTP/2, on an upgraded connection, and forwarded.
func (c *cluster) appenders(cfg rpc.PoolConfig) []*connect.Client {
	return []*connect.Client{c.dial(c.full, cfg), c.pool(cfg).Client(rpc.Append, rpc.Target{Addr: c.full.Addr()}), c.dial(c.seed, cfg)}
}

func (c *cluster) appendStreams(cfg rpc.PoolConfig) (streams []appendStream) {
	for _, client := range c.appenders(cfg) {
		streams = append(streams, openAppend(c.t, client))
	}
	return streams
}

func appendTo(stream appendStream, topics ...string) error {
	var req logv1.AppendRequest
	for _, topic := range topics {
		req.Appends = append(req.Appends, &logv1.Append{Topic: topic})
	}
	if err := stream.Send(&req); err != nil {
		return err
	}
	_, err := stream.Receive()
	return err
}

func TestAnyAddressServesEveryPublicProcedure(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		for path, request := range map[string]string{
			createTopic: `{"name": "orders"}`,
			getTopology: "{}",
			"/braid.rebalancer.v1.RebalancerService/Plan": "{}",
		} {
			status, body := c.curl(nil, "http://seed:1"+path, request)
			require.Equal(t, http.StatusOK, status, body)
		}
		status, body := c.curl(nil, "http://seed:1"+createTopic, `{"name": "orders"}`)
		require.Equal(t, http.StatusConflict, status, "the host's own verdict comes back: %s", body)

		watch, err := topologyv1connect.NewTopologyServiceClient(c.dial(c.seed, rpc.PoolConfig{})).
			WatchTopology(t.Context(), &topologyv1.WatchTopologyRequest{})
		require.NoError(t, err)
		first, err := watch.Receive()
		require.NoError(t, err)
		require.Len(t, first.GetTopology().GetVnodes(), 1)
	})
}

func TestForwardingSaysWhenNobodyHostsTheService(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		c.full.Kill()
		_, body := c.curl(nil, "http://seed:1"+createTopic, `{"name": "orders"}`)
		require.Regexp(t, "nothing was done|answer was lost", body)
		time.Sleep(time.Minute)
		_, body = c.curl(nil, "http://seed:1"+createTopic, `{"name": "orders"}`)
		require.Contains(t, body, "no live member hosts the replication service")
	})
}

func TestViaReachesMembersOnlyAndIsFullDuplex(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		pool := c.pool(rpc.PoolConfig{})
		via := func(node string) *connect.Client {
			return pool.Client(rpc.Append, rpc.Target{Node: node, Addr: c.seed.Addr(), Via: true})
		}
		answered, err := whoAnswers(t, via(c.full.ID()))
		require.NoError(t, err)
		require.Equal(t, c.full.ID(), answered)

		stream := openAppend(t, via(c.full.ID()))
		require.NoError(t, appendTo(stream, "orders"))

		_, err = whoAnswers(t, via(c.full.Addr()))
		require.ErrorContains(t, err, "is not a known member")
		_, err = membershipv1connect.NewPeerRingServiceClient(via(c.full.ID())).Offer(t.Context(), &membershipv1.OfferRequest{})
		requireCode(t, connect.CodePermissionDenied, err)
	})
}

func TestCallsForAnotherNodeOrClusterAreRefused(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		_, err := whoAnswers(t, c.pool(rpc.PoolConfig{}).Client(rpc.Control, rpc.Target{Node: c.full.ID(), Addr: c.seed.Addr()}))
		requireCode(t, connect.CodeUnavailable, err)
		_, err = whoAnswers(t, c.dial(c.seed, rpc.PoolConfig{Cluster: func() string { return "another" }}))
		requireCode(t, connect.CodeFailedPrecondition, err)
	})
}

func TestCloseEndsOpenStreamsWithTheReasonAndLeavesTheCluster(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		streams := c.appendStreams(rpc.PoolConfig{})
		start := time.Now()
		require.NoError(t, c.full.Close(t.Context()))
		require.Less(t, time.Since(start), finishTimeout, "a stream is not waited for")
		for _, stream := range streams {
			_, err := stream.Receive()
			requireCode(t, connect.CodeUnavailable, err)
			require.ErrorContains(t, err, "node full is shutting down")
		}
		synctest.Wait()
		member, _ := c.seed.Directory().Member(c.full.ID())
		require.True(t, member.GetLeft())
	})
}

func TestAKilledNodeSaysNothingAndComesBackAsItself(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		c.full.Kill()
		synctest.Wait()
		member, _ := c.seed.Directory().Member(c.full.ID())
		require.False(t, member.GetLeft())

		require.Equal(t, c.full.ID(), c.start("full").ID())
		status, body := c.curl(nil, "http://full:1"+getTopology, "{}")
		require.Equal(t, http.StatusOK, status, "it knows its ring from the first call: %s", body)
	})
}

func TestAFailedStartReleasesThePortAndTheDirectory(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		c.full.Kill()
		cfg := c.configs["full"]
		cfg.AllowOrigins = []string{"no origin"} // the last thing that a start checks
		_, err := Start(t.Context(), cfg)
		require.ErrorContains(t, err, "--allow-origin")
		c.start("full")
	})
}

func TestProbesTellLiveFromReady(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		cfg := c.configs["seed"]
		cfg.Listen, cfg.DataDir, cfg.Join = "seed:2", "/alone", nil
		c.configs["alone"] = cfg
		c.start("alone")

		status, _ := c.curl(nil, "http://seed:2/livez", "")
		require.Equal(t, http.StatusOK, status)
		status, body := c.curl(nil, "http://seed:2/readyz", "")
		require.Equal(t, http.StatusServiceUnavailable, status)
		require.Contains(t, body, "braid cluster init")
		for addr, want := range map[string]string{"seed:1": "STATUS_SERVING", "seed:2": "NOT_SERVING"} {
			_, body = c.curl(nil, "http://"+addr+"/grpc.health.v1.Health/Check", "{}")
			require.Contains(t, body, want)
		}
	})
}

func TestAForeignPageCannotCall(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		status, _ := c.curl(nil, "http://seed:1"+createTopic, `{"name": "orders"}`, "Origin", "https://elsewhere.test")
		require.Equal(t, http.StatusForbidden, status)
		status, body := c.curl(nil, "http://seed:1"+createTopic, `{"name": "orders"}`, "Origin", "http://seed:1")
		require.Equal(t, http.StatusOK, status, body)
	})
}

func TestClientsPastALimitAreRefusedAndPeersAreNot(t *testing.T) {
	simulate(t, func(cfg *Config) { cfg.MaxCalls, cfg.MaxConnections = 2, 8 }, func(t *testing.T, c *cluster) {
		_, body := c.curl(nil, "http://full:1"+createTopic, strings.Repeat(" ", rpc.MaxMessageBytes+1))
		require.Contains(t, body, "send fewer or smaller records")
		time.Sleep(time.Second) // net/http lingers on a connection with an unread body

		var err error
		for range 9 {
			_, err = whoAnswers(t, c.dial(c.seed, rpc.PoolConfig{}))
		}
		requireCode(t, connect.CodeResourceExhausted, err)
		require.ErrorContains(t, err, "--max-connections")

		client := c.dial(c.full, rpc.PoolConfig{})
		openAppend(t, client)
		openAppend(t, client)
		_, err = whoAnswers(t, client)
		require.ErrorContains(t, err, "--max-calls")

		for from, to := range map[*Node]*Node{c.full: c.seed, c.seed: c.full} {
			peer, err := from.Directory().Client(rpc.Copy, to.ID())
			require.NoError(t, err)
			_, err = whoAnswers(t, peer)
			require.NoError(t, err)
		}
	})
}

func TestStalledUploadsHoldTheRequestBudgetOnlyForAWhile(t *testing.T) {
	simulate(t, nil, func(t *testing.T, c *cluster) {
		const size = 16 << 20
		pool := c.pool(rpc.PoolConfig{})
		for range requestBudgetBytes / size {
			body, upload := io.Pipe()
			defer upload.Close()
			req, err := http.NewRequest(http.MethodPost, createTopic, body)
			require.NoError(t, err)
			req.Header.Set("Content-Type", "application/grpc")
			go upload.Write(binary.BigEndian.AppendUint32([]byte{0}, size))      //nolint:errcheck // the refusal below shows that it arrived
			go pool.RoundTrip(rpc.Control, rpc.Target{Addr: c.full.Addr()}, req) //nolint:errcheck // it ends with the pool
		}
		synctest.Wait()

		large := "{}" + strings.Repeat(" ", largeRequestBytes)
		status, _ := c.curl(nil, "http://full:1"+listMembers, "{}")
		require.Equal(t, http.StatusOK, status)
		_, body := c.curl(nil, "http://full:1"+listMembers, large)
		require.Contains(t, body, "busy with other large requests")
		time.Sleep(uploadTimeout)
		status, _ = c.curl(nil, "http://full:1"+listMembers, large)
		require.Equal(t, http.StatusOK, status)
	})
}
