// Package client is Braid's Go client: a batching [Producer], a streaming [Consumer], and the
// calls that administer topics. It needs no options to be fast and safe.
//
// It sends batches straight to the nodes that hold them, and rides through failovers, splits
// and merges with no error, duplicate or reordering. It never reports a record as stored
// before a quorum has synced it.
//
// Errors carry a Connect code, which connect.CodeOf reads, and often a [Reason].
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/trace"

	"github.com/braid/braid/internal/buffers"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/record"
)

// The defaults of [Config].
const (
	DefaultAddr        = "127.0.0.1:7400"
	DefaultTimeout     = 2 * time.Minute
	DefaultBufferBytes = 64 << 20
)

type (
	// Record is one entry of a topic: a value, and optionally a key, headers and a timestamp.
	Record = record.Record
	// Header is a named value that travels with a record.
	Header = record.Header
	// Network opens connections. A client calls only its Dial.
	Network = rpc.Network
)

// Config configures a [Client]. The zero value reaches the cluster of `braid dev`.
type Config struct {
	// Addrs are the host and port of any of the cluster's processes. One is enough.
	Addrs []string
	// TLS, when set, secures every connection.
	TLS *tls.Config
	// Token is the credential for a secured cluster.
	Token string
	// Zone has consumers prefer the replicas on nodes with this attribute, such as "rack=a".
	// A value alone is that of the attribute "zone".
	Zone string
	// Timeout is how long a record, a read or a call is retried before it fails.
	Timeout time.Duration
	// BufferBytes bounds the records that all producers together hold unacknowledged.
	// One producer may take a quarter of it.
	BufferBytes int
	// TracerProvider, when set, records a span for each batch.
	TracerProvider trace.TracerProvider
	// Network replaces TCP, as in a simulation.
	Network Network
	// Interceptors wrap every call, the first one outermost.
	Interceptors []connect.ClientInterceptor
}

// Client is a handle on one cluster. It is safe for concurrent use, and a program needs only
// one: its producers and consumers share its connections.
type Client struct {
	timeout   time.Duration
	zone      zone
	self      string       // the node that the client runs within, if any
	tracer    trace.Tracer // nil without a provider
	network   network
	entries   entries
	shortcuts shortcuts
	routing   notify.Turns // of the lanes that ask their way
	tasks     *notify.Tasks
	closing   <-chan struct{}
	shut      context.CancelFunc

	unacknowledged budget
	buffers        buffers.Pool

	mu      sync.Mutex
	streams map[rpc.Target]*appendStream
	shunned map[string]time.Time // when each node last failed a read
}

// New returns a client, which connects on first use.
func New(cfg Config) (*Client, error) {
	if cfg.Timeout < 0 || cfg.BufferBytes < 0 {
		return nil, errors.New("client.Config: Timeout and BufferBytes cannot be negative; leave them 0 for their defaults")
	}
	if len(cfg.Addrs) == 0 {
		cfg.Addrs = []string{DefaultAddr}
	}
	c := newClient(cfg)
	for _, addr := range cfg.Addrs {
		if _, _, err := net.SplitHostPort(addr); err != nil || strings.Contains(addr, "/") {
			return nil, fmt.Errorf("address %q is not a host and port such as %s", addr, DefaultAddr)
		}
		c.entries.seed(rpc.Target{Addr: addr})
	}
	c.network = &outside{
		pool:    rpc.NewPool(rpc.PoolConfig{Network: cfg.Network, TLS: cfg.TLS, Token: cfg.Token, Interceptors: cfg.Interceptors}),
		entries: &c.entries,
		tasks:   c.tasks,
		probes:  map[string]*probe{},
	}
	return c, nil
}

// Peers is how a node of the cluster reaches itself and the others.
type Peers interface {
	Self() string
	Client(class rpc.Class, node string) (*connect.Client, error)
}

// Within returns the client that a replication node runs for callers of the plain API.
// It ignores what cfg says about connections. Applications use [New].
func Within(peers Peers, cfg Config) *Client {
	c := newClient(cfg)
	c.self, c.network = peers.Self(), inside{peers}
	c.entries.seed(rpc.Target{Node: c.self})
	return c
}

func newClient(cfg Config) *Client {
	open, shut := context.WithCancel(context.Background())
	c := &Client{
		timeout:   cmp.Or(cfg.Timeout, DefaultTimeout),
		zone:      parseZone(cfg.Zone),
		entries:   entries{heard: map[rpc.Target]time.Time{}},
		shortcuts: shortcuts{ways: map[string]*way{}},
		routing:   notify.NewTurns(concurrentRoutes, routeTurn),
		tasks:     notify.NewTasks(open),
		closing:   open.Done(),
		shut:      shut,
		streams:   map[rpc.Target]*appendStream{},
		shunned:   map[string]time.Time{},
	}
	c.unacknowledged.limit = int64(cmp.Or(cfg.BufferBytes, DefaultBufferBytes))
	if cfg.TracerProvider != nil {
		c.tracer = cfg.TracerProvider.Tracer("github.com/braid/braid/pkg/client")
	}
	return c
}

// Close ends the client's connections, producers and consumers. Records that are not yet
// acknowledged fail with [ErrClosed], so flush producers first.
func (c *Client) Close() {
	c.shut()
	c.network.close()
	c.tasks.Stop()
}

// spawn runs task until ctx ends or the client closes. It reports false if that is too late.
func (c *Client) spawn(ctx context.Context, task func(context.Context)) bool {
	return c.tasks.Go(func(open context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		task(ctx)
	})
}
