// Package node wires one process of a cluster: its data directory, its port,
// the services that it hosts, and the forwarding of calls for the others.
//
// It holds no logic of any service, and reaches the network and the disk only
// through its Config, so that many nodes can run in one test.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/datadir"
	"github.com/braid/braid/internal/directory"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
)

// The steps of a graceful stop.
const (
	handOverTimeout = 4 * time.Second
	// finishTimeout is for unary calls to finish, and cancelTimeout for the
	// cancelled rest to send their errors.
	finishTimeout = 2 * time.Second
	cancelTimeout = time.Second
	// ShutdownTimeout is enough for Close, unless the disk hangs.
	ShutdownTimeout = 10 * time.Second
)

// manner is how a node stops.
type manner int

const (
	abruptly manner = iota
	together        // with the rest of its cluster, so there is nobody to hand over to
	handingOver
)

// Node is a running node. Its methods are safe for concurrent use.
type Node struct {
	cfg Config
	log *slog.Logger

	server    *rpc.Server
	dir       *datadir.Dir
	keyring   *pki.Keyring // nil without TLS
	pool      *rpc.Pool
	directory *directory.Directory
	front     *front
	services  []service
	handOver  func(context.Context) error // nil unless the node hosts replication
	cleanups  []func()                    // run in reverse, once everything has stopped

	// The core is what tells the rest about the cluster, so it stops last.
	core, rest *notify.Tasks

	stopOnce sync.Once
	stopping chan struct{}
	manner   manner // set before stopping is closed
	err      error  // likewise
	killed   context.Context
	kill     context.CancelFunc
	done     chan struct{}
}

// Start opens the node and serves until Close or Kill, or until a service fails.
// ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Node, error) {
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	n := &Node{
		cfg:      cfg,
		log:      cfg.Telemetry.OrNoop().Logger,
		core:     notify.NewTasks(context.Background()),
		rest:     notify.NewTasks(context.Background()),
		stopping: make(chan struct{}),
		done:     make(chan struct{}),
	}
	n.killed, n.kill = context.WithCancel(context.Background())
	if err := n.open(ctx); err != nil {
		n.release()
		return nil, err
	}
	go n.supervise()
	return n, nil
}

func (n *Node) open(ctx context.Context) error {
	// The port comes first, so that a refused start leaves no directory behind.
	err := n.listen()
	if err != nil {
		return err
	}
	if n.dir, err = datadir.Open(n.cfg.FS, n.cfg.DataDir, n.cfg.Name); err != nil {
		return err
	}
	n.cleanups = append(n.cleanups, func() { n.dir.Close() })
	if err := n.wire(ctx); err != nil {
		return err
	}
	n.startServices(n.core)
	if err := n.awaitDirectory(ctx); err != nil {
		return err
	}
	n.startServices(n.rest)
	n.run(n.rest, "listener", func(context.Context) error { return n.server.Serve(n.front) })
	return nil
}

func (n *Node) listen() (err error) {
	cfg := rpc.ServerConfig{Network: n.cfg.Network, Addr: n.cfg.Listen, MaxConnections: n.cfg.MaxConnections, Logger: n.log}
	if n.cfg.TLS != nil {
		if n.keyring, err = pki.Load(*n.cfg.TLS); err != nil {
			return err
		}
		cfg.TLS = n.keyring.ServerTLS()
	}
	switch n.server, err = rpc.Listen(cfg); {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("cannot listen on %s: %w; stop the process that listens there, or choose another port with --listen", n.cfg.Listen, syscall.EADDRINUSE)
	case err != nil:
		return fmt.Errorf("%w; give --listen an address of this machine and a port that this user may open", err)
	}
	return n.cfg.bind(n.server.Addr())
}

// awaitDirectory returns once the directory shows what is on disk. Before that,
// a restarted node would tell its callers that the cluster is not formed.
func (n *Node) awaitDirectory(ctx context.Context) error {
	// Membership is ready exactly when it holds a ring.
	wantRing := n.readiness(n.core) == nil
	for {
		changed := n.directory.Changed()
		_, hasRing := n.directory.Ring()
		if len(n.directory.Members()) > 0 && (hasRing || !wantRing) {
			return nil
		}
		select {
		case <-changed:
		case <-n.stopping:
			return n.err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (n *Node) run(tasks *notify.Tasks, name string, run func(context.Context) error) {
	tasks.Go(func(ctx context.Context) {
		if err := run(ctx); err != nil && ctx.Err() == nil {
			n.stop(abruptly, fmt.Errorf("%s: %w", name, err))
		}
	})
}

// stop begins the node's end. The first reason counts.
func (n *Node) stop(how manner, err error) {
	n.stopOnce.Do(func() {
		n.manner, n.err = how, err
		close(n.stopping)
	})
}

func (n *Node) supervise() {
	defer close(n.done)
	<-n.stopping
	if n.manner != abruptly {
		n.drain()
	}
	n.release()
}

// drain gives the node's duties away, lets its calls end, and leaves the cluster.
func (n *Node) drain() {
	if n.handOver != nil && n.manner == handingOver {
		ctx, cancel := context.WithTimeout(n.killed, handOverTimeout)
		if err := n.handOver(ctx); err != nil {
			n.log.Warn("could not hand everything over; the cluster will fail over instead", "error", err)
		}
		cancel()
	}
	n.front.endStreams()
	defer time.AfterFunc(finishTimeout, n.front.endCalls).Stop()
	ctx, cancel := context.WithTimeout(n.killed, finishTimeout+cancelTimeout)
	defer cancel()
	n.server.Shutdown(ctx)
	n.rest.Stop()
	n.core.Stop()
}

// release frees whatever is open. The network goes first, so that the cluster
// hears nothing more of this node.
func (n *Node) release() {
	n.kill()
	if n.pool != nil {
		n.pool.Close()
	}
	if n.server != nil {
		n.server.Close()
	}
	// A service closes its stores only by running, so even after a failed start.
	n.startServices(n.core)
	n.startServices(n.rest)
	n.rest.Stop()
	n.core.Stop()
	for _, cleanup := range slices.Backward(n.cleanups) {
		cleanup()
	}
}

// Close stops the node in good order: it hands over its segments and vnodes,
// ends its streams, finishes its calls and tells the cluster that it has left.
// It returns the error that stopped the node, if one did. When ctx ends first,
// Close stops waiting and the rest is abrupt.
func (n *Node) Close(ctx context.Context) error { return n.close(ctx, handingOver) }

// CloseWithCluster is Close for when the whole cluster stops: it hands nothing over.
func (n *Node) CloseWithCluster(ctx context.Context) error { return n.close(ctx, together) }

func (n *Node) close(ctx context.Context, how manner) error {
	n.stop(how, nil)
	select {
	case <-n.done:
		return n.err
	case <-ctx.Done():
		n.kill()
		return fmt.Errorf("node %s did not stop in time; its disk may be stalled", n.cfg.Name)
	}
}

// Kill stops the node as a crash would seem to its peers, and waits for it.
func (n *Node) Kill() {
	n.pool.Close()
	n.stop(abruptly, nil)
	n.kill()
	<-n.done
}

// Done is closed once the node has stopped.
func (n *Node) Done() <-chan struct{} { return n.done }

// Stopping is closed as soon as the node begins to stop.
func (n *Node) Stopping() <-chan struct{} { return n.stopping }

// Err returns the failure that stopped the node, if any.
func (n *Node) Err() error {
	select {
	case <-n.stopping:
		return n.err
	default:
		return nil
	}
}

// Ready returns nil while the node can serve its share of a formed cluster, and
// otherwise the reason why not.
func (n *Node) Ready() error {
	select {
	case <-n.stopping:
		return errors.New("the node is shutting down")
	default:
	}
	if err := n.readiness(n.core); err != nil {
		return err
	}
	return n.readiness(n.rest)
}

// ID returns the node's id.
func (n *Node) ID() string { return n.dir.Node() }

// Addr returns the address at which other nodes reach this one.
func (n *Node) Addr() string { return n.cfg.Advertise }

// Services returns the names of the services that the node hosts.
func (n *Node) Services() []string {
	var names []string
	for _, service := range n.cfg.Services {
		names = append(names, serviceName(service))
	}
	return names
}

// Local returns an in-process client of the services that the node hosts.
func (n *Node) Local() *connect.Client { return n.pool.Local() }

// Directory returns the node's view of the cluster.
func (n *Node) Directory() *directory.Directory { return n.directory }
