package rafthost

import (
	"context"
	"errors"
	"log/slog"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// Machine is a vnode's deterministic state, held in memory. The host never makes two of these
// calls at once. The machine does its own locking against readers.
type Machine interface {
	// Apply runs a committed command. Its result goes to the proposer. The machine may keep the
	// command's bytes, but not change them. A result that is an error says that the machine cannot
	// follow the log, and stops the node.
	Apply(command []byte) any
	// Snapshot encodes the whole state.
	Snapshot() ([]byte, error)
	// Restore replaces the whole state with a snapshot.
	Restore(snapshot []byte) error
}

// Config configures a Host. Fields are required unless they say otherwise.
type Config struct {
	// Node is this node's id.
	Node string
	// FS and Dir locate the raft store, which has Dir to itself.
	FS  vfs.FS
	Dir string
	// Fresh allows the store to be created. Otherwise a missing one is an error.
	Fresh bool
	// Dial returns the client for another node. It must not block.
	Dial func(class rpc.Class, node string) (*connect.Client, error)
	// Locate names the nodes that the ring places a vnode on. It is optional, and lets
	// DescribeVnode answer for a vnode that has no replica here.
	Locate func(vnode uint32) []string

	// NewMachine returns an empty machine, which is restored before it is used.
	NewMachine func(vnode uint32) Machine
	// Genesis returns the snapshot that a group's founders start from.
	Genesis func(*replicationv1.FormVnodeRequest) []byte
	// Dormant reports whether a machine is the target of a split and has never served. Only such
	// a group can be deleted.
	Dormant func(Machine) bool
	// Lead runs in a goroutine of its own for each term that this node leads, once everything
	// from earlier terms has been applied. Its context ends with the leadership.
	Lead func(ctx context.Context, group *Group)

	// Logger and MeterProvider are optional.
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
}

func (c *Config) complete() error {
	if c.Node == "" || c.FS == nil || c.Dir == "" || c.Dial == nil ||
		c.NewMachine == nil || c.Genesis == nil || c.Dormant == nil || c.Lead == nil {
		return errors.New("rafthost: Config needs Node, FS, Dir, Dial, NewMachine, Genesis, Dormant and Lead")
	}
	if c.Locate == nil {
		c.Locate = func(uint32) []string { return nil }
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.MeterProvider == nil {
		c.MeterProvider = noop.NewMeterProvider()
	}
	return nil
}
