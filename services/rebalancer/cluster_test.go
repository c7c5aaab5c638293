package rebalancer_test

import (
	"context"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/internal/etcd/etcdtest"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/rebalancer"
	"github.com/braid/braid/services/rebalancer/status"
	"github.com/braid/braid/services/topology"
)

// cluster runs the real rebalancer, topology and status services over fake storage nodes, with
// gossip that takes no time. The simulator covers the real ones.
type cluster struct {
	t       *testing.T
	etcd    *etcdtest.Fake
	changed notify.Broadcast

	mu       sync.Mutex
	nodes    map[string]*node
	groups   map[uint32]*group
	segments map[string]*replicationv1.NodeLoad // what every vnode reports
	refused  map[string]bool                    // methods that fail
}

// node is one process, and its Directory. Its name is its id up to a slash.
type node struct {
	*cluster
	id     string
	store  *etcdtest.Fake // nil if it hosts only storage
	server *connect.Server
	up     bool
	ring   ring.Topology
	stop   func()
}

func simulate(t *testing.T, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &cluster{t: t, etcd: etcdtest.New("first"), nodes: map[string]*node{}, groups: map[uint32]*group{}, refused: map[string]bool{}})
	})
}

// formed is simulate on a cluster of the rebalancers r1, which holds the lease, and r2, and of the
// given storage nodes.
func formed(t *testing.T, storage string, test func(*testing.T, *cluster)) {
	simulate(t, func(t *testing.T, c *cluster) {
		c.start(c.etcd, "r1", "r2")
		c.start(nil, strings.Fields(storage)...)
		_, err := c.via("r2").Init(t.Context(), &rebalancerv1.InitRequest{})
		require.NoError(t, err)
		test(t, c)
	})
}

// start starts or restarts nodes, one after the other.
func (c *cluster) start(store *etcdtest.Fake, ids ...string) {
	for _, id := range ids {
		n := &node{cluster: c, id: id, store: store, up: true, server: connect.NewServer()}
		storage{n: n}.register(n.server)
		status.New(n).Register(n.server)
		run := func(context.Context) error { return nil }
		if store != nil {
			logger := slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("on", id)
			records, err := topology.New(topology.Config{Directory: n, Etcd: store, Logger: logger})
			require.NoError(c.t, err)
			service, err := rebalancer.New(rebalancer.Config{Node: id, Directory: n, Etcd: store, Logger: logger, MeterProvider: noop.NewMeterProvider()})
			require.NoError(c.t, err)
			records.Register(n.server)
			service.Register(n.server)
			run = service.Run
		}
		c.edit(func() {
			if earlier := c.nodes[id]; earlier != nil {
				n.ring = earlier.ring
			}
			c.nodes[id] = n
		})
		tasks := notify.NewTasks(c.t.Context())
		tasks.Go(func(ctx context.Context) { _ = run(ctx) }) // it fails only by returning early, which tests notice
		n.stop = tasks.Stop
		c.t.Cleanup(tasks.Stop)
		synctest.Wait()
	}
}

func (c *cluster) kill(ids ...string) {
	for _, id := range ids {
		c.edit(func() { c.nodes[id].up = false })
		c.nodes[id].stop()
	}
}

// edit changes the world, and lets gossip catch up.
func (c *cluster) edit(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	newest := c.newest()
	for _, n := range c.nodes {
		if n.up {
			n.ring = newest
		}
	}
	c.changed.Raise()
}

func (c *cluster) newest() (newest ring.Topology) {
	for _, n := range c.nodes {
		if n.up {
			newest = ring.Merge(newest, n.ring)
		}
	}
	return newest
}

func (c *cluster) current() ring.Topology {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newest()
}

func (c *cluster) refuse(method string, refused bool) { c.edit(func() { c.refused[method] = refused }) }

func (c *cluster) via(id string) rebalancerv1connect.RebalancerServiceClient {
	return rebalancerv1connect.NewRebalancerServiceClient(c.dial(id))
}

func (c *cluster) dial(id string) *connect.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[id]
	return connect.NewClient(connectinprocess.New(n.server), func(next connect.ClientFunc) connect.ClientFunc {
		return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
			c.mu.Lock()
			fails := !n.up || c.refused[path.Base(spec.Procedure)]
			c.mu.Unlock()
			if fails {
				return nil, connect.NewError(connect.CodeUnavailable, "no answer").WithRemote()
			}
			return next(ctx, spec)
		}
	})
}

func (c *cluster) status(via string) *rebalancerv1.GetStatusResponse {
	res, err := rebalancerv1connect.NewStatusServiceClient(c.dial(via)).GetStatus(c.t.Context(), &rebalancerv1.GetStatusRequest{})
	require.NoError(c.t, err)
	return res
}

// holders lists the nodes that the ring places any vnode on, having checked it against the groups.
func (c *cluster) holders() []string {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	var ids []string
	for _, v := range c.newest().Vnodes() {
		require.ElementsMatch(c.t, c.groups[v.ID].members(), v.Nodes)
		require.False(c.t, c.groups[v.ID].dormant)
		ids = append(ids, v.Nodes...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (n *node) Members() (members []*membershipv1.Member) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(n.nodes)) {
		name, _, _ := strings.Cut(id, "/")
		m := &membershipv1.Member{Id: id, Name: name, Status: membershipv1.Status_STATUS_ALIVE, Services: []membershipv1.Service{
			membershipv1.Service_SERVICE_MEMBERSHIP, membershipv1.Service_SERVICE_REPLICATION,
		}}
		if n.nodes[id].store != nil {
			m.Services = append(m.Services[:1], membershipv1.Service_SERVICE_TOPOLOGY, membershipv1.Service_SERVICE_REBALANCER)
		}
		if !n.nodes[id].up {
			m.Status = membershipv1.Status_STATUS_DEAD
		}
		members = append(members, m)
	}
	return members
}

func (n *node) Hosting(service membershipv1.Service) []*membershipv1.Member {
	return slices.DeleteFunc(n.Members(), func(m *membershipv1.Member) bool {
		return m.GetStatus() == membershipv1.Status_STATUS_DEAD || !slices.Contains(m.GetServices(), service)
	})
}

func (n *node) Ring() (ring.Topology, bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ring, !n.ring.IsZero()
}

func (n *node) Offer(_ context.Context, offered ring.Topology) error {
	if own, _ := n.Ring(); offered.Compare(own) > 0 {
		n.edit(func() { n.ring = ring.Merge(n.ring, offered) })
	}
	return nil
}

func (n *node) Changed() <-chan struct{} { return n.changed.Next() }

func (n *node) Client(_ rpc.Class, id string) (*connect.Client, error) { return n.dial(id), nil }
