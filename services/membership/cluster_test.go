package membership_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/datadir"
	"github.com/braid/braid/internal/directory"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/services/membership"
)

const (
	alive = membershipv1.Status_STATUS_ALIVE
	dead  = membershipv1.Status_STATUS_DEAD
)

// cluster runs members over HTTP/2 on an in-memory network, in simulated time.
type cluster struct {
	*testing.T
	net   *memnet.Network
	nodes []*node
}

// node is a host and its disk. Its process can be stopped and started again.
type node struct {
	c    *cluster
	host string
	cfg  membership.Config
	disk *vfs.MemFS
	// diskFault, when set, runs before each change to the disk.
	diskFault atomic.Pointer[func() error]
	intercept []connect.ClientInterceptor
	cluster   atomic.Value

	service *membership.Service
	dir     *directory.Directory
	pool    *rpc.Pool
	api     membershipv1connect.MembershipServiceClient
	halt    func(graceful bool) // nil while the process is down
}

func simulate(t *testing.T, test func(c *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{T: t, net: memnet.New()}
		defer func() {
			for _, n := range c.nodes {
				n.kill()
			}
			time.Sleep(time.Minute) // abandoned dials time out
		}()
		test(c)
	})
}

// add returns a node with an empty disk, not yet started.
func (c *cluster) add(host string, join ...string) *node {
	n := &node{c: c, host: host, disk: vfs.NewCrashableMem(), cfg: membership.Config{
		Node:     fmt.Sprintf("id-%s-%d", host, len(c.nodes)),
		Name:     host,
		Services: []membershipv1.Service{membershipv1.Service_SERVICE_MEMBERSHIP, membershipv1.Service_SERVICE_REPLICATION},
		Join:     join,
		Dir:      "/membership",
	}}
	n.cluster.Store("")
	c.nodes = append(c.nodes, n)
	return n
}

// form starts n members, which join through the first, and waits until they know each other.
func (c *cluster) form(n int) []*node {
	nodes := make([]*node, n)
	for i := range nodes {
		nodes[i] = c.add(fmt.Sprint("n", i), "n0:1").start()
	}
	c.awaitAlive(nodes...)
	return nodes
}

func (n *node) open() (*connect.Server, error) {
	server := connect.NewServer()
	n.pool = rpc.NewPool(rpc.PoolConfig{Network: n.c.net.Host(n.host), Self: n.cfg.Node, Server: server, Interceptors: n.intercept})
	cfg := n.cfg
	cfg.PeerAddress, cfg.Dial = n.host+":1", n.pool.Client
	cfg.Cluster = n.clusterID()
	cfg.SetCluster = func(id string) error {
		n.cluster.Store(id)
		return nil
	}
	cfg.FS = errorfs.Wrap(n.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if fault := n.diskFault.Load(); fault != nil && op.Kind == errorfs.OpCreate {
			return (*fault)()
		}
		return nil
	}))
	var err error
	n.service, err = membership.New(cfg)
	return server, err
}

func (n *node) start() *node {
	server, err := n.open()
	require.NoError(n.c, err)
	n.service.Register(server)
	listener, err := rpc.Listen(rpc.ServerConfig{Network: n.c.net.Host(n.host), Addr: n.host + ":1"})
	require.NoError(n.c, err)
	n.dir = directory.New(directory.Config{Self: n.cfg.Node, Pool: n.pool})
	n.api = membershipv1connect.NewMembershipServiceClient(n.pool.Local())

	ctx, cancel := context.WithCancel(context.Background())
	var running, serving sync.WaitGroup
	running.Go(func() { assert.NoError(n.c, n.service.Run(ctx)) })
	// The directory is left to end with the service.
	running.Go(func() { assert.NoError(n.c, n.dir.Run(context.Background())) })
	serving.Go(func() { assert.NoError(n.c, listener.Serve(rpc.Mux(server))) })
	n.halt = func(graceful bool) {
		if !graceful {
			n.pool.Close()
			listener.Close()
			n.disk = n.snapshot()
		}
		cancel()
		running.Wait()
		n.pool.Close()
		listener.Close()
		serving.Wait()
		n.halt = nil
	}
	synctest.Wait()
	return n
}

// kill cuts the power: nothing more is sent, and what was not synced is lost.
func (n *node) kill() {
	if n.halt != nil {
		n.halt(false)
	}
}

func (n *node) stop() { n.halt(true) }

// snapshot returns a copy of what has been synced to the disk.
func (n *node) snapshot() *vfs.MemFS { return n.disk.CrashClone(vfs.CrashCloneCfg{}) }

// damage flips a bit in one of the service's files.
func (n *node) damage(name string) {
	path := n.disk.PathJoin(n.cfg.Dir, name)
	data, err := datadir.ReadFile(n.disk, path)
	require.NoError(n.c, err)
	data[len(data)/2] ^= 1
	require.NoError(n.c, datadir.WriteFile(n.disk, path, data))
}

func (n *node) clusterID() string { return n.cluster.Load().(string) }

func (n *node) breakDisk(fault func() error) { n.diskFault.Store(&fault) }

// view returns what n holds of other: nil if nothing.
func (n *node) view(other *node) *membershipv1.Member {
	member, _ := n.dir.Member(other.cfg.Node)
	return member
}

func (n *node) setAttributes(node string, attributes map[string]string, remove ...string) error {
	_, err := n.api.SetAttributes(n.c.Context(), &membershipv1.SetAttributesRequest{Node: node, Attributes: attributes, Remove: remove})
	return err
}

func (c *cluster) await(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		synctest.Wait()
		if done() {
			return
		}
		require.True(c, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// awaitAlive waits until each of nodes holds every one of them alive, just as it describes itself.
func (c *cluster) awaitAlive(nodes ...*node) {
	c.Helper()
	c.await("all agree that all are alive", func() bool { return agreeAlive(nodes) })
}

func agreeAlive(nodes []*node) bool {
	return all(nodes, func(n *node) bool {
		return all(nodes, func(other *node) bool {
			seen, own := n.view(other), other.view(other)
			return seen.GetStatus() == alive && seen.GetIncarnation() == own.GetIncarnation() &&
				maps.Equal(seen.GetAttributes(), own.GetAttributes())
		})
	})
}

func (c *cluster) awaitDead(observers []*node, victims ...*node) {
	c.Helper()
	c.await("the deaths are known", func() bool {
		return all(observers, func(n *node) bool {
			return all(victims, func(victim *node) bool { return n.view(victim).GetStatus() == dead })
		})
	})
}

// forbidDeaths fails the test if one of nodes ever holds another dead before the returned function
// is called.
func (c *cluster) forbidDeaths(nodes ...*node) (allow func()) {
	ctx, cancel := context.WithCancel(c.Context())
	var watchers sync.WaitGroup
	for _, n := range nodes {
		watchers.Go(func() {
			for ctx.Err() == nil {
				changed := n.dir.Changed()
				for _, other := range nodes {
					assert.NotEqual(c, dead, n.view(other).GetStatus(), "%s holds %s dead", n.host, other.host)
				}
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
		})
	}
	return func() {
		cancel()
		watchers.Wait()
	}
}

func all(nodes []*node, holds func(*node) bool) bool {
	return !slices.ContainsFunc(nodes, func(n *node) bool { return !holds(n) })
}
