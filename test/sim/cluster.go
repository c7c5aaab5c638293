// Package sim runs a whole cluster of real nodes inside one testing/synctest bubble, on a
// network, disks and an etcd that fail on demand. Time is fake, so waiting costs little.
//
// It must never replace a part of Braid with a model, or reach into a node other than through
// its network, disk and calls. A seed repeats the faults, but not how goroutines interleave.
package sim

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/etcd/etcdtest"
	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/test/check"
	"github.com/braid/braid/test/sim/disk"
	"github.com/braid/braid/test/workload"
)

// ClientHost is where the cluster's clients are on the network.
const ClientHost = "client"

// Config describes a cluster. The zero value is three nodes, three replicas and one vnode.
type Config struct {
	// Seed decides how long each sync takes, and what a power cut keeps.
	Seed                    uint64
	Nodes, Replicas, Vnodes int
	// SegmentBytes is where segments roll. The default is 8 KiB.
	SegmentBytes uint64
	// SyncLatency is the longest that a healthy disk's sync takes. The default is 2 ms.
	SyncLatency time.Duration
	// Unformed leaves it to the test to call Form.
	Unformed bool
	// Tune may change a node's configuration, each time that it starts.
	Tune func(*node.Config)
}

// Cluster is a simulated cluster. Its methods, and its nodes', may be called from any goroutine
// of the bubble, except that those which can fail the test belong to the test's own.
type Cluster struct {
	Config
	// Net names hosts by Node.Name, and ClientHost.
	Net  *memnet.Network
	Etcd *etcdtest.Fake
	// History is checked when the test ends, and saved with the nodes' logs if it has failed.
	History *check.History
	// Load is the cluster's clients. What they do goes into History.
	Load *workload.Workload

	t     *testing.T
	pool  *rpc.Pool
	log   *logBuffer
	hooks hooks
	tasks sync.WaitGroup

	mu    sync.Mutex
	nodes []*Node
	lost  []string // ids of wiped nodes that are not yet removed
}

// Run starts a cluster in a bubble, forms it, runs test, and checks the history. A test
// that has used Load must end with Verify.
func Run(t *testing.T, cfg Config, test func(t *testing.T, c *Cluster)) {
	t.Helper()
	cfg.Nodes = cmp.Or(cfg.Nodes, 3)
	cfg.Replicas = cmp.Or(cfg.Replicas, min(cfg.Nodes, 3))
	cfg.Vnodes = cmp.Or(cfg.Vnodes, 1)
	cfg.SegmentBytes = cmp.Or(cfg.SegmentBytes, 8<<10)
	cfg.SyncLatency = cmp.Or(cfg.SyncLatency, 2*time.Millisecond)
	synctest.Test(t, func(t *testing.T) {
		c := &Cluster{Config: cfg, Net: memnet.New(), Etcd: etcdtest.New("etcd"), History: check.NewHistory(), t: t, log: &logBuffer{}}
		c.pool = rpc.NewPool(rpc.PoolConfig{Network: c.Net.Host(ClientHost)})
		for range cfg.Nodes {
			c.AddNode()
		}
		var err error
		c.Load, err = workload.New(workload.Config{Network: c.Net.Host(ClientHost), Addrs: c.Addrs(), History: c.History, Seed: cfg.Seed})
		require.NoError(t, err)
		t.Cleanup(c.close)
		for _, n := range c.Nodes() {
			require.NoError(t, n.Start())
		}
		if !cfg.Unformed {
			c.Form()
		}
		test(t, c)
		if violations := c.History.Check(); len(violations) > 0 {
			t.Error(violations)
		}
	})
}

func (c *Cluster) close() {
	c.hooks.clear()
	if c.t.Failed() {
		c.t.Log(c.History.Preserve(c.Seed, map[string]string{"nodes": c.Log()}))
	}
	c.Load.Close()
	c.pool.Close()
	for _, n := range c.Nodes() {
		n.halt()
	}
	c.Etcd.SetDown(false)
	c.Net.Heal()
	c.tasks.Wait()
}

// Form forms the cluster, and waits until every node is ready.
func (c *Cluster) Form() {
	c.t.Helper()
	_, err := rebalancerv1connect.NewRebalancerServiceClient(c.Conn()).Init(c.t.Context(), &rebalancerv1.InitRequest{
		Policy: &topologyv1.Policy{Replicas: uint32(c.Replicas)}, Vnodes: uint32(c.Vnodes), Nodes: uint32(c.Config.Nodes),
	})
	require.NoError(c.t, err)
	c.Eventually("every node is ready", c.ready)
}

// AddNode adds a node with an empty disk, called n1, n2 and so on. It joins once it is started.
func (c *Cluster) AddNode() *Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	number := len(c.nodes) + 1
	name := fmt.Sprintf("n%d", number)
	n := &Node{Name: name, Addr: name + ":1", Disk: disk.New(c.Seed<<8+uint64(number), c.SyncLatency), cluster: c}
	c.nodes = append(c.nodes, n)
	return n
}

// Nodes lists the nodes, running or not, in the order added.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Node returns the node that has this name or id, or nil.
func (c *Cluster) Node(nameOrID string) *Node {
	for _, n := range c.Nodes() {
		if nameOrID != "" && (n.Name == nameOrID || n.ID() == nameOrID) {
			return n
		}
	}
	return nil
}

// Others lists the nodes but for the given ones.
func (c *Cluster) Others(but ...*Node) []*Node {
	return slices.DeleteFunc(c.Nodes(), func(n *Node) bool { return slices.Contains(but, n) })
}

// Addrs lists the nodes' addresses.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.Nodes() {
		addrs = append(addrs, n.Addr)
	}
	return addrs
}

// Conn reaches the first node that is running, and neither paused nor isolated.
func (c *Cluster) Conn() *connect.Client {
	nodes := c.Nodes()
	return nodes[max(slices.IndexFunc(nodes, (*Node).reachable), 0)].Conn()
}

// Notef adds a line to the history and to the log.
func (c *Cluster) Notef(format string, args ...any) {
	c.History.Notef(format, args...)
	c.log.logger(context.Background(), "sim").Info(fmt.Sprintf(format, args...))
}

// Patience is how much simulated time Eventually allows.
const Patience = time.Minute

// Eventually waits until condition returns nil, and fails the test if it never does.
func (c *Cluster) Eventually(what string, condition func(context.Context) error) {
	c.t.Helper()
	require.NoError(c.t, check.Eventually(c.t.Context(), Patience, condition), "waiting until %s", what)
}
