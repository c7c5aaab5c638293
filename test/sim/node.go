package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/test/sim/disk"
)

// Where things are on a node's disk.
const (
	DataDir      = "/data"
	IdentityFile = DataDir + "/identity.json"
	RaftStore    = DataDir + "/replication/raft"
	SegmentStore = DataDir + "/replication/segments"
	SegmentFiles = SegmentStore + "/segments"
	JournalFiles = SegmentStore + "/journal"
)

// ErrKilled is what Start and Stop return if the process is killed meanwhile.
var ErrKilled = errors.New("the process was killed")

// Node is one machine of a cluster, with at most one process at a time.
type Node struct {
	Name, Addr string
	Disk       *disk.Disk

	cluster *Cluster

	mu                     sync.Mutex
	process                *process // nil while none runs
	id                     string
	failure                error
	paused, isolated, dark bool // dark: without power
}

// process is one start of a node.
type process struct {
	network *sockets
	// alive ends when the process is killed. Its goroutines wind down later, cut off from everything.
	alive context.Context
	kill  context.CancelFunc
	node  *node.Node // set under the node's lock, once started
}

// Start starts the node's process, unless one runs, and returns once it listens. The error
// is the node's refusal.
func (n *Node) Start() error {
	c := n.cluster
	n.mu.Lock()
	if n.process != nil {
		n.mu.Unlock()
		return nil
	}
	c.Notef("start %s", n.Name)
	p := &process{network: &sockets{Host: c.Net.Host(n.Name)}}
	p.alive, p.kill = context.WithCancel(context.Background())
	n.powerOn()
	n.process, n.failure = p, nil
	cfg := n.config(p)
	n.mu.Unlock()

	started, err := node.Start(p.alive, cfg)
	if err != nil {
		return n.exit(p, err)
	}
	c.tasks.Go(func() {
		select {
		case <-started.Done():
			_ = n.exit(p, started.Err())
		case <-p.alive.Done():
			started.Kill()
		}
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != p {
		return ErrKilled
	}
	p.node, n.id = started, started.ID()
	return nil
}

func (n *Node) config(p *process) node.Config {
	c := n.cluster
	cfg := node.Config{
		Name: n.Name, DataDir: DataDir, Listen: n.Addr, Join: c.Addrs(),
		Network: p.network, FS: n.Disk.Mount(), Etcd: &etcdLink{Store: c.Etcd, node: n, alive: p.alive},
		ServerInterceptors: []connect.ServerInterceptor{c.hooks.interceptor(p.alive, n.Name)},
	}
	cfg.Telemetry.Logger = c.log.logger(p.alive, n.Name)
	cfg.Rebalancer.SettleAfter = time.Second
	cfg.Replication.SegmentBytes = c.SegmentBytes
	cfg.Replication.JournalBytes = 16 << 10
	if c.Tune != nil {
		c.Tune(&cfg)
	}
	return cfg
}

// exit notes that a process has ended by itself, and returns why.
func (n *Node) exit(p *process, err error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != p {
		return ErrKilled
	}
	n.cluster.Notef("%s exits: %v", n.Name, err)
	n.end()
	n.failure = err
	return err
}

// end takes the network and then the disk from the process. It needs n.mu.
func (n *Node) end() {
	if p := n.process; p != nil {
		p.network.close()
		p.kill()
		n.Disk.Unmount()
		n.process = nil
	}
}

func (n *Node) halt() { n.change(n.end) }

// Stop is SIGTERM. It returns when the process has ended.
func (n *Node) Stop() error {
	n.mu.Lock()
	p, running := n.process, n.running()
	n.mu.Unlock()
	if running == nil {
		return nil
	}
	n.cluster.Notef("stop %s", n.Name)
	ctx, cancel := context.WithTimeout(p.alive, node.ShutdownTimeout)
	defer cancel()
	err := running.Close(ctx)
	if errors.Is(n.exit(p, err), ErrKilled) && err != nil && running.Err() == nil {
		return ErrKilled
	}
	return err
}

// Kill is SIGKILL: peers see their connections close, and unsynced data stays in the page cache.
func (n *Node) Kill() {
	n.cluster.Notef("kill %s", n.Name)
	n.halt()
}

// Crash is a power cut: peers hear nothing until the node starts again, and unsynced data is lost.
func (n *Node) Crash() { n.CrashKeeping(0) }

// CrashKeeping is Crash, but about percent of the unsynced blocks reach the disk.
func (n *Node) CrashKeeping(percent int) {
	n.cluster.Notef("cut the power of %s, keeping %d%% of what is unsynced", n.Name, percent)
	n.change(func() {
		n.dark = true
		n.plug()
		n.end()
		n.Disk.CutPower(percent)
	})
}

// Wipe kills the node and empties its disk, so that it next starts as a new node under its old
// name and address. Converge removes the old one from the cluster, as an operator would.
func (n *Node) Wipe() {
	c := n.cluster
	c.Notef("wipe %s", n.Name)
	n.change(func() {
		n.end()
		n.Disk.Wipe()
		c.mu.Lock()
		defer c.mu.Unlock()
		if n.id != "" {
			c.lost, n.id = append(c.lost, n.id), ""
		}
	})
}

// Pause freezes the node's network, syncs and etcd calls until Resume. Its timers go on.
func (n *Node) Pause() {
	c := n.cluster
	c.Notef("pause %s", n.Name)
	n.change(func() { n.paused = true })
	n.Disk.Hang()
	time.AfterFunc(etcd.LeaseTTL, func() {
		if n.isPaused() && c.Etcd.Holder() == n.ID() {
			c.Etcd.ExpireLease()
		}
	})
}

// Resume ends a pause.
func (n *Node) Resume() {
	n.cluster.Notef("resume %s", n.Name)
	n.change(func() { n.paused = false })
	n.Disk.Resume()
}

// Isolate cuts the node off from the other nodes and the clients, though not from etcd.
func (n *Node) Isolate() {
	n.cluster.Notef("isolate %s", n.Name)
	n.change(func() { n.isolated = true })
}

// Rejoin undoes Isolate.
func (n *Node) Rejoin() {
	n.cluster.Notef("rejoin %s", n.Name)
	n.change(func() { n.isolated = false })
}

func (n *Node) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.plug()
}

// plug has the network follow the node's state. It needs n.mu.
func (n *Node) plug() {
	if n.paused || n.isolated || n.dark {
		n.cluster.Net.Isolate(n.Name)
	} else {
		n.cluster.Net.Rejoin(n.Name)
	}
}

// powerOn resets the connections that peers still believe in. It needs n.mu.
func (n *Node) powerOn() {
	if !n.dark {
		return
	}
	n.cluster.Net.Reset(n.Name, ClientHost)
	for _, other := range n.cluster.Others(n) {
		n.cluster.Net.Reset(n.Name, other.Name)
	}
	n.dark = false
	n.plug()
}

func (n *Node) running() *node.Node {
	if n.process == nil {
		return nil
	}
	return n.process.node
}

// Process returns the node's running process, or nil.
func (n *Node) Process() *node.Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.running()
}

// ID is the id of the node's latest process. It is empty after a wipe.
func (n *Node) ID() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.id
}

// Err is why the node's latest process refused to start or stopped by itself, if it did.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}

// Conn reaches the node from ClientHost.
func (n *Node) Conn() *connect.Client {
	return n.cluster.pool.Client(rpc.Control, rpc.Target{Addr: n.Addr})
}

func (n *Node) String() string { return n.Name }

func (n *Node) isPaused() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.paused
}

func (n *Node) reachable() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.running() != nil && !n.paused && !n.isolated
}
