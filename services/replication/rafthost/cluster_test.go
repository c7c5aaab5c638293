package rafthost_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/rpc/memnet"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost"
)

// vnode is the group of the tests that need only one.
const vnode = 1

var epoch = ring.Epoch{Counter: 5, Holder: "m"}.Proto()

// table is a machine that counts how often each command was applied. A command is a key, and after
// a space any padding, which is not kept.
type table struct {
	node   *node
	mu     sync.Mutex
	counts map[string]int
}

func (m *table) Apply(command []byte) any {
	m.node.applying.pass()
	key, _, _ := strings.Cut(string(command), " ")
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts[strings.Clone(key)]++
	return len(m.counts)
}

func (m *table) Snapshot() ([]byte, error) {
	var snapshot []byte
	for key, count := range m.state() {
		snapshot = fmt.Appendf(append(snapshot, key...), " %d\n", count)
	}
	m.node.snapshotBytes.Add(int64(len(snapshot)))
	return snapshot, nil
}

func (m *table) Restore(snapshot []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts = map[string]int{}
	for line := range strings.Lines(string(snapshot)) {
		key, count, _ := strings.Cut(strings.TrimSpace(line), " ")
		var err error
		if m.counts[key], err = strconv.Atoi(count); err != nil {
			return err
		}
	}
	return nil
}

func (m *table) state() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.counts)
}

// gate holds up whoever passes while it is shut.
type gate struct{ shutUntil atomic.Pointer[chan struct{}] }

func (g *gate) shut() { g.shutUntil.Store(new(make(chan struct{}))) }

func (g *gate) open() {
	if c := g.shutUntil.Swap(nil); c != nil {
		close(*c)
	}
}

func (g *gate) pass() {
	if c := g.shutUntil.Load(); c != nil {
		<-*c
	}
}

// node is one machine, which outlives the processes that run on it.
type node struct {
	c    *cluster
	id   string
	disk *vfs.MemFS
	used bool

	syncing, applying gate
	syncDelay         atomic.Int64
	onWrite           atomic.Pointer[func(errorfs.Op) error]
	syncs, tenures    atomic.Int64
	snapshotBytes     atomic.Int64
	sent              atomic.Int64 // envelopes

	*process // nil while it is down
}

type process struct {
	host   *rafthost.Host
	cancel func()
	ended  chan struct{}
	err    error
	server *rpc.Server
	pool   *rpc.Pool
}

type cluster struct {
	t     *testing.T
	net   *memnet.Network
	nodes map[string]*node
}

// run runs test on fake time, with the named nodes started.
func run(t *testing.T, names string, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, net: memnet.New(), nodes: map[string]*node{}}
		defer func() {
			for _, n := range c.nodes {
				n.kill()
			}
		}()
		for _, id := range strings.Fields(names) {
			c.nodes[id] = &node{c: c, id: id, disk: vfs.NewCrashableMem()}
			c.nodes[id].start()
		}
		test(t, c)
	})
}

// runGroup is run with a group formed on a, b and c.
func runGroup(t *testing.T, names string, test func(t *testing.T, c *cluster, leader *node)) {
	run(t, names, func(t *testing.T, c *cluster) {
		c.form(vnode, "a", "b", "c")
		c.put("first")
		c.converge("a", "b", "c")
		test(t, c, c.leader(vnode))
	})
}

func (n *node) start() { require.NoError(n.c.t, n.tryStart()) }

func (n *node) tryStart() error {
	network, server := n.c.net.Host(n.id), connect.NewServer()
	p := &process{ended: make(chan struct{})}
	p.pool = rpc.NewPool(rpc.PoolConfig{Network: network, Self: n.id, Server: server, Interceptors: []connect.ClientInterceptor{n.count}})
	var err error
	p.host, err = rafthost.New(rafthost.Config{
		Node:  n.id,
		FS:    errorfs.Wrap(n.disk, errorfs.InjectorFunc(n.diskOp)),
		Dir:   "raft",
		Fresh: !n.used,
		Dial: func(class rpc.Class, node string) (*connect.Client, error) {
			return p.pool.Client(class, rpc.Target{Node: node, Addr: node + ":1"}), nil
		},
		Locate:     func(id uint32) []string { return map[uint32][]string{vnode: {"a", "b", "c"}}[id] },
		NewMachine: func(uint32) rafthost.Machine { return &table{node: n} },
		Genesis: func(req *replicationv1.FormVnodeRequest) []byte {
			if req.Dormant {
				return []byte("dormant 1\n")
			}
			return nil
		},
		Dormant: func(m rafthost.Machine) bool { return m.(*table).state()["dormant"] == 1 },
		Lead: func(ctx context.Context, _ *rafthost.Group) {
			n.tenures.Add(1)
			<-ctx.Done()
		},
	})
	if err != nil {
		p.pool.Close()
		return err
	}
	p.host.Register(server)
	if p.server, err = rpc.Listen(rpc.ServerConfig{Network: network, Addr: n.id + ":1"}); err != nil {
		return err
	}
	go func() { _ = p.server.Serve(rpc.Mux(server)) }()
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer close(p.ended)
		p.err = p.host.Run(ctx)
	}()
	p.cancel, n.process, n.used = cancel, p, true
	return nil
}

func (n *node) diskOp(op errorfs.Op) error {
	if op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData {
		n.syncs.Add(1)
		n.syncing.pass()
		if strings.HasSuffix(op.Path, ".log") {
			time.Sleep(time.Duration(n.syncDelay.Load()))
		}
	}
	if hook := n.onWrite.Load(); hook != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		return (*hook)(op)
	}
	return nil
}

func (n *node) count(next connect.ClientFunc) connect.ClientFunc {
	return func(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
		stream, err := next(ctx, spec)
		return countingStream{stream, n}, err
	}
}

type countingStream struct {
	connect.ClientStream
	node *node
}

func (s countingStream) Send(m any) error {
	if frame, ok := m.(*replicationv1.DeliverRequest); ok {
		s.node.sent.Add(int64(len(frame.Envelopes)))
	}
	return s.ClientStream.Send(m)
}

// kill cuts the node's power: its connections close, and what it had not synced is lost.
func (n *node) kill() {
	if n.process == nil {
		return
	}
	n.pool.Close()
	n.server.Close()
	n.disk = n.disk.CrashClone(vfs.CrashCloneCfg{})
	n.cancel()
	n.syncing.open()
	n.applying.open()
	<-n.ended
	n.process = nil
}

// failure waits for the node to stop by itself, and returns why it did.
func (n *node) failure() error {
	select {
	case <-n.ended:
	case <-time.After(time.Minute):
		n.c.t.Fatalf("node %s is still running", n.id)
	}
	err := n.err
	n.kill()
	return err
}

func (n *node) steward() replicationv1connect.PeerVnodeServiceClient {
	return replicationv1connect.NewPeerVnodeServiceClient(n.pool.Local())
}

func (n *node) group(id uint32) *rafthost.Group {
	if n.process == nil {
		return nil
	}
	g, _ := n.host.Group(id)
	return g
}

func (n *node) state() map[string]int {
	if g := n.group(vnode); g != nil {
		return g.Machine().(*table).state()
	}
	return nil
}

func (n *node) describe() *replicationv1.VnodeStatus {
	res, err := replicationv1connect.NewVnodeServiceClient(n.pool.Local()).
		DescribeVnode(n.c.t.Context(), &replicationv1.DescribeVnodeRequest{Vnode: vnode})
	require.NoError(n.c.t, err)
	return res.Status
}

func (n *node) form(req *replicationv1.FormVnodeRequest) bool {
	res, err := n.steward().FormVnode(n.c.t.Context(), req)
	require.NoError(n.c.t, err)
	return res.Formed
}

// form forms a group on those of its founders that are up.
func (c *cluster) form(id uint32, founders ...string) {
	for _, founder := range founders {
		if n := c.nodes[founder]; n.process != nil {
			n.form(&replicationv1.FormVnodeRequest{Vnode: id, Founders: founders})
		}
	}
}

// within waits for a condition, for at most limit of fake time.
func (c *cluster) within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond + time.Since(start)/50) {
		if time.Since(start) > limit {
			c.t.Fatalf("not within %s: %s", limit, what)
		}
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	c.within(30*time.Second, what, holds)
}

// leading returns the node whose leadership of a group a quorum confirms at once, or nil.
func (c *cluster) leading(id uint32) *node {
	for _, n := range c.nodes {
		if g := n.group(id); g != nil && g.Leader() == n.id {
			ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Millisecond)
			err := g.Barrier(ctx)
			cancel()
			if err == nil {
				return n
			}
		}
	}
	return nil
}

func (c *cluster) leader(id uint32) (leader *node) {
	c.t.Helper()
	c.eventually("a leader", func() bool { leader = c.leading(id); return leader != nil })
	return leader
}

// followers returns the two founders beside leader.
func (c *cluster) followers(leader *node) (*node, *node) {
	ids := slices.DeleteFunc([]string{"a", "b", "c"}, func(id string) bool { return id == leader.id })
	return c.nodes[ids[0]], c.nodes[ids[1]]
}

func (c *cluster) put(command string) {
	c.t.Helper()
	c.eventually("a commit", func() bool {
		_, err := c.leader(vnode).group(vnode).Propose(c.t.Context(), []byte(command))
		if !errors.Is(err, rafthost.ErrNotLeader) {
			require.NoError(c.t, err)
		}
		return err == nil
	})
}

// converge waits until the nodes hold all that has committed, and returns that.
func (c *cluster) converge(ids ...string) (state map[string]int) {
	c.t.Helper()
	c.eventually("equal machines", func() bool {
		state = c.leader(vnode).state()
		return !slices.ContainsFunc(ids, func(id string) bool {
			held := c.nodes[id].state()
			return held == nil || !maps.Equal(state, held)
		})
	})
	return state
}

// roles returns the members of the group as its leader has them.
func (c *cluster) roles() map[string]replicationv1.VnodeRole {
	roles := map[string]replicationv1.VnodeRole{}
	for _, m := range c.leader(vnode).describe().Members {
		roles[m.Node] = m.Role
	}
	return roles
}

func (c *cluster) requireVoters(ids ...string) {
	c.t.Helper()
	want := map[string]replicationv1.VnodeRole{}
	for _, id := range ids {
		want[id] = replicationv1.VnodeRole_VNODE_ROLE_VOTER
	}
	require.Equal(c.t, want, c.roles())
}

func (c *cluster) total(counter func(*node) *atomic.Int64) (sum int64) {
	for _, n := range c.nodes {
		sum += counter(n).Load()
	}
	return sum
}

func (c *cluster) tenures() int64 {
	synctest.Wait()
	return c.total(func(n *node) *atomic.Int64 { return &n.tenures })
}

func requireCode(t *testing.T, want connect.Code, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, want, connect.CodeOf(err), "%v", err)
}
