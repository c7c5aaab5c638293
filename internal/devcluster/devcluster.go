// Package devcluster runs a whole cluster in one process, for development and
// for tests: real nodes on real ports and disks, with etcd inside the first.
//
// Its nodes share a machine, so it is never a way to run in production.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/telemetry"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

const (
	// DefaultNodes is the size of a new cluster.
	DefaultNodes = 3
	maxNodes     = 32

	readyTimeout = time.Minute
	readyPoll    = 10 * time.Millisecond
)

// Config describes a cluster. Its errors name the flags of `braid dev`.
type Config struct {
	// Nodes defaults to as many as DataDir holds, or else to DefaultNodes.
	Nodes int
	// DataDir holds one data directory per node: n1, n2 and so on.
	DataDir string
	// Listen is the first node's address. The others take free ports.
	Listen string
	// Insecure allows Listen to go beyond loopback.
	Insecure                 bool
	AllowHosts, AllowOrigins []string
	Logger                   *slog.Logger
}

// Cluster is a running cluster.
type Cluster struct {
	nodes     []*node.Node
	telemetry []telemetry.Telemetry

	failed  context.Context // ends when any node stops
	fail    context.CancelFunc
	closing atomic.Bool
}

// Start returns once the cluster is formed and every node is ready.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	count, err := countNodes(cfg)
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	cfg.Logger = slog.New(hushed{cfg.Logger.Handler(), &c.closing})
	c.failed, c.fail = context.WithCancel(context.Background())
	for i := 0; i < count && err == nil; i++ {
		err = c.startNode(ctx, cfg, i)
	}
	if err == nil {
		err = c.form(ctx)
	}
	if err != nil {
		for _, n := range c.nodes {
			n.Kill()
		}
		// A node's failure is the cause of whatever else went wrong.
		return nil, cmp.Or(c.Close(context.WithoutCancel(ctx)), err)
	}
	return c, nil
}

func countNodes(cfg Config) (int, error) {
	if cfg.DataDir == "" {
		return 0, errors.New("--data must name a directory")
	}
	entries, err := os.ReadDir(cfg.DataDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("%w; choose a directory with --data", err)
	}
	existing := 0
	for _, entry := range entries {
		number, _ := strconv.Atoi(strings.TrimPrefix(entry.Name(), "n")) // 0 if it is no number
		if entry.Name() != nodeName(number-1) && entry.Name() != "lost+found" && entry.Name() != ".DS_Store" {
			return 0, fmt.Errorf("data directory %s is not empty (it holds %q) and is not from `braid dev`; choose an empty or new directory with --data", cfg.DataDir, entry.Name())
		}
		existing = max(existing, number)
	}
	count := cmp.Or(cfg.Nodes, existing, DefaultNodes)
	switch {
	case count < 1 || count > maxNodes:
		return 0, fmt.Errorf("--nodes must be from 1 to %d", maxNodes)
	case count < existing:
		return 0, fmt.Errorf("data directory %s holds %d nodes, and with %d some records would be missing; leave out --nodes, or choose another directory with --data", cfg.DataDir, existing, count)
	}
	return count, nil
}

func nodeName(index int) string { return "n" + strconv.Itoa(index+1) }

func (c *Cluster) startNode(ctx context.Context, cfg Config, index int) error {
	name := nodeName(index)
	observe, err := telemetry.ForNode(ctx, name, cfg.Logger.With("node", name))
	if err != nil {
		return err
	}
	c.telemetry = append(c.telemetry, observe)
	nodeCfg := node.Config{
		Name:         name,
		DataDir:      filepath.Join(cfg.DataDir, name),
		Listen:       cfg.Listen,
		Attributes:   map[string]string{"rack": string(rune('a' + index%3))},
		Insecure:     cfg.Insecure,
		AllowHosts:   cfg.AllowHosts,
		AllowOrigins: cfg.AllowOrigins,
		Telemetry:    observe,
	}
	if index > 0 {
		host, _, _ := net.SplitHostPort(c.Addr()) // the first node has checked it
		nodeCfg.Listen, nodeCfg.Join = net.JoinHostPort(host, "0"), []string{c.Addr()}
	} else if host, port, err := net.SplitHostPort(cfg.Listen); err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		// Clients on other machines reach the rest through this node.
		nodeCfg.Advertise = net.JoinHostPort("127.0.0.1", port)
	}
	n, err := node.Start(ctx, nodeCfg)
	if err != nil {
		return err
	}
	c.nodes = append(c.nodes, n)
	go func() {
		<-n.Stopping()
		c.fail()
	}()
	return nil
}

func (c *Cluster) form(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	defer context.AfterFunc(c.failed, cancel)()

	count := uint32(len(c.nodes))
	_, err := rebalancerv1connect.NewRebalancerServiceClient(c.nodes[0].Local()).Init(ctx, &rebalancerv1.InitRequest{
		Policy: &topologyv1.Policy{Replicas: min(count, 3)},
		Nodes:  count,
	})
	if err != nil {
		return fmt.Errorf("form the cluster: %w", err)
	}
	for i, n := range c.nodes {
		for err := n.Ready(); err != nil; err = n.Ready() {
			if !notify.Wait(ctx, nil, readyPoll) {
				return fmt.Errorf("node %s is not ready: %w (%w)", nodeName(i), err, ctx.Err())
			}
		}
	}
	return nil
}

// Addr returns the address of the first node, which is all that a client needs.
func (c *Cluster) Addr() string { return c.nodes[0].Addr() }

// Addrs returns the address of every node.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, n := range c.nodes {
		addrs = append(addrs, n.Addr())
	}
	return addrs
}

// Failed is closed when a node has stopped. Close then says why.
func (c *Cluster) Failed() <-chan struct{} { return c.failed.Done() }

// Close stops every node, and returns the failure of any.
func (c *Cluster) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, node.ShutdownTimeout)
	defer cancel()
	c.closing.Store(true)
	errs := make([]error, len(c.nodes))
	var closing sync.WaitGroup
	for i, n := range c.nodes {
		closing.Go(func() { errs[i] = n.CloseWithCluster(ctx) })
	}
	closing.Wait()
	for _, observe := range c.telemetry {
		observe.Close(ctx)
	}
	return errors.Join(errs...)
}
