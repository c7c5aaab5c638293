// Package rafthost runs the raft groups of all vnodes that have a replica on one node.
package rafthost

import (
	"context"
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/pkg/ring"
)

// MaxCommandBytes bounds one command.
const MaxCommandBytes = 8 << 20

// Outcomes of a proposal. Only after ErrInDoubt can it still take effect.
var (
	ErrNotLeader  = errors.New("not the leader")
	ErrInDoubt    = errors.New("in doubt")
	ErrStaleEpoch = errors.New("stale epoch")
	ErrBusy       = errors.New("busy")
	ErrTooLarge   = errors.New("too large")
)

// Host runs a node's groups.
type Host struct{}

// Group is a replica of one vnode.
type Group struct{}

func New(cfg Config) (*Host, error)                                       { return &Host{}, cfg.complete() }
func (h *Host) Register(*connect.Server)                                  {}
func (h *Host) Run(ctx context.Context) error                             { return errors.ErrUnsupported }
func (h *Host) Ready() error                                              { return errors.ErrUnsupported }
func (h *Host) Group(vnode uint32) (*Group, bool)                         { return nil, false }
func (h *Host) Groups() []*Group                                          { return nil }
func (h *Host) HandOver(ctx context.Context) error                        { return errors.ErrUnsupported }
func (g *Group) ID() uint32                                               { return 0 }
func (g *Group) Machine() Machine                                         { return nil }
func (g *Group) Leader() string                                           { return "" }
func (g *Group) Barrier(ctx context.Context) error                        { return ErrNotLeader }
func (g *Group) Propose(ctx context.Context, command []byte) (any, error) { return nil, ErrNotLeader }
func (g *Group) ProposeAs(ctx context.Context, epoch ring.Epoch, command []byte) (any, error) {
	return nil, ErrNotLeader
}
