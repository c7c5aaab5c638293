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
	"sync"
	"syscall"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/datadir"
	"github.com/braid/braid/internal/directory"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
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
