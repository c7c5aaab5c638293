// Package braidtest starts a real Braid cluster for a Go test, inside the test's
// own process. It needs no binary, container or configuration.
//
//	cluster := braidtest.Start(t)
//	// Give cluster.Addr() to the code under test.
package braidtest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/braid/braid/internal/devcluster"
)

// Cluster is a formed cluster on free loopback ports.
type Cluster struct{ cluster *devcluster.Cluster }

// Option changes the cluster that Start makes.
type Option func(*options)

type options struct{ nodes int }

// Nodes sets the number of nodes. The default is 3; one starts the fastest.
func Nodes(count int) Option { return func(o *options) { o.nodes = count } }

// Start returns a cluster that is ready, or fails the test. Its warnings go to
// the test's output, and it is stopped and deleted when the test ends.
func Start(t testing.TB, opts ...Option) *Cluster {
	t.Helper()
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	cluster, err := devcluster.Start(t.Context(), devcluster.Config{
		Nodes:   o.nodes,
		DataDir: t.TempDir(),
		Listen:  "127.0.0.1:0",
		Logger:  slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		t.Fatalf("start a Braid cluster: %v", err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(context.Background()); err != nil {
			t.Errorf("stop the Braid cluster: %v", err)
		}
	})
	return &Cluster{cluster}
}

// Addr returns the host and port of one node, which is all that a client needs.
func (c *Cluster) Addr() string { return c.cluster.Addr() }

// Addrs returns the host and port of every node.
func (c *Cluster) Addrs() []string { return c.cluster.Addrs() }
