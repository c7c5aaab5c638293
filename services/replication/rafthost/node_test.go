package rafthost_test

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/rafthost"
)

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
	disk vfs.FS
	dir  string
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

func (n *node) start() { require.NoError(n.c.t, n.tryStart()) }

func (n *node) tryStart() error {
	network, server := n.c.net.Host(n.id), connect.NewServer()
	p := &process{ended: make(chan struct{})}
	p.pool = rpc.NewPool(rpc.PoolConfig{Network: network, Self: n.id, Server: server, Interceptors: []connect.ClientInterceptor{n.count}})
	var err error
	p.host, err = rafthost.New(rafthost.Config{
		Node:  n.id,
		FS:    errorfs.Wrap(n.disk, errorfs.InjectorFunc(n.diskOp)),
		Dir:   n.dir,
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
	n.disk = n.synced()
	n.cancel()
	n.syncing.open()
	n.applying.open()
	<-n.ended
	n.process = nil
}

// synced is the disk as a power cut would leave it now. A real one is left as it is.
func (n *node) synced() vfs.FS {
	if mem, ok := n.disk.(*vfs.MemFS); ok {
		return mem.CrashClone(vfs.CrashCloneCfg{})
	}
	return n.disk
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
