package node

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/etcd/etcdtest"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

func services(list ...membershipv1.Service) []membershipv1.Service { return list }

// cluster has two nodes: "full" hosts every service, and "seed" only membership.
type cluster struct {
	t          *testing.T
	network    *memnet.Network
	full, seed *Node
	log        logBuffer
	configs    map[string]Config
}

// simulate runs test on a formed cluster, whose nodes adjust may change.
func simulate(t *testing.T, adjust func(*Config), test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, network: memnet.New(), configs: map[string]Config{
			"full": {Etcd: etcdtest.New("etcd")},
			"seed": {Services: services(Membership), Join: []string{"full:1"}},
		}}
		for name, cfg := range c.configs {
			cfg.Name, cfg.Listen, cfg.DataDir = name, name+":1", "/data"
			cfg.Network, cfg.FS = c.network.Host(name), roomyDisk{vfs.NewMem()}
			cfg.Telemetry.Logger = slog.New(slog.NewTextHandler(&c.log, nil))
			cfg.Replication.JournalBytes = 64 << 10
			if adjust != nil {
				adjust(&cfg)
			}
			c.configs[name] = cfg
		}
		c.full, c.seed = c.start("full"), c.start("seed")
		_, err := rebalancerv1connect.NewRebalancerServiceClient(c.full.Local()).
			Init(t.Context(), &rebalancerv1.InitRequest{Policy: &topologyv1.Policy{Replicas: 1}, Vnodes: 1})
		require.NoError(t, err)
		time.Sleep(5 * time.Second)
		require.NoError(t, c.full.Ready())
		require.NoError(t, c.seed.Ready())
		test(t, c)
	})
}

func (c *cluster) start(name string) *Node {
	n, err := Start(c.t.Context(), c.configs[name])
	require.NoError(c.t, err)
	c.t.Cleanup(n.Kill)
	return n
}

// pool returns a client's connections.
func (c *cluster) pool(cfg rpc.PoolConfig) *rpc.Pool {
	cfg.Network = c.network.Host("client")
	pool := rpc.NewPool(cfg)
	c.t.Cleanup(pool.Close)
	return pool
}

func (c *cluster) dial(n *Node, cfg rpc.PoolConfig) *connect.Client {
	return c.pool(cfg).Client(rpc.Control, rpc.Target{Addr: n.Addr()})
}

// curl sends JSON over HTTP/1.1, or a GET if there is none. Headers come in pairs.
func (c *cluster) curl(secure *tls.Config, url, json string, headers ...string) (status int, body string) {
	method := http.MethodPost
	if json == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequest(method, url, strings.NewReader(json))
	require.NoError(c.t, err)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	transport := &http.Transport{TLSClientConfig: secure, DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) {
		return c.network.Host("client").Dial(ctx, addr)
	}}
	defer transport.CloseIdleConnections()
	reply, err := transport.RoundTrip(req)
	require.NoError(c.t, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	require.NoError(c.t, err)
	return reply.StatusCode, string(data)
}

func requireCode(t *testing.T, want connect.Code, err error, context ...any) {
	t.Helper()
	require.Error(t, err, context...)
	require.Equal(t, want, connect.CodeOf(err), "%v %v", err, context)
}

// roomyDisk has free space, which an in-memory file system does not report.
type roomyDisk struct{ vfs.FS }

func (roomyDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: 1 << 40, TotalBytes: 1 << 40}, nil
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// lines returns the lines that hold text.
func (b *logBuffer) lines(text string) (found []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for line := range strings.Lines(b.text.String()) {
		if strings.Contains(line, text) {
			found = append(found, line)
		}
	}
	return found
}
