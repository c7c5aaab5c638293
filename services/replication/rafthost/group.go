package rafthost

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

// MaxCommandBytes bounds one command.
const MaxCommandBytes = 8 << 20

// Why a proposal fails. Only after ErrInDoubt can it have taken effect, or still do so.
var (
	ErrInDoubt    = errors.New("the change may or may not take effect")
	ErrNotLeader  = errors.New("this node does not lead the vnode")
	ErrBusy       = errors.New("the vnode has too many changes waiting for a quorum")
	ErrTooLarge   = errors.New("the change is too large")
	ErrStaleEpoch = roster.ErrStaleEpoch
)

// Group is this node's replica of one vnode. It is safe for concurrent use. Once the replica is
// deleted it never leads again; if the node gets another, that is a new Group with a new Machine.
type Group struct {
	host    *Host
	replica *replica // only for the loop to use
	vnode   uint32
	machine Machine

	restored     atomic.Bool
	leader       atomic.Pointer[string]
	lastProposal atomic.Uint64
}

// ID is the vnode's id.
func (g *Group) ID() uint32 { return g.vnode }

// Machine is the replica's state. It may be behind, except after Barrier.
func (g *Group) Machine() Machine { return g.machine }

// Leader is the id of the node that leads as far as this one knows, or "".
func (g *Group) Leader() string {
	if leader := g.leader.Load(); leader != nil {
		return *leader
	}
	return ""
}

// Propose commits a command and returns what the machine made of it. Only the leader can.
// Concurrent proposals share messages and syncs.
func (g *Group) Propose(ctx context.Context, command []byte) (any, error) {
	return g.propose(ctx, &replicationv1.RaftProposal{Action: &replicationv1.RaftProposal_Command{Command: command}})
}

// ProposeAs is Propose for a lease holder. It fails with ErrStaleEpoch if the group has seen a
// higher epoch by the time that the command is applied, and otherwise raises the group's epoch.
func (g *Group) ProposeAs(ctx context.Context, epoch ring.Epoch, command []byte) (any, error) {
	return g.propose(ctx, &replicationv1.RaftProposal{
		Epoch:  epoch.Proto(),
		Action: &replicationv1.RaftProposal_Command{Command: command},
	})
}

// Barrier returns once the machine holds every command that had committed when it was called, so
// that a read which follows is linearizable. Only the leader can tell. Concurrent barriers share
// one exchange with a quorum, and none waits for a disk.
func (g *Group) Barrier(ctx context.Context) error {
	done := make(chan error, 1)
	err := g.host.offer(ctx, func() { g.replica.read(done) })
	if err == nil {
		err = g.host.await(ctx, done)
	}
	if errors.Is(err, errStopped) {
		return ErrNotLeader
	}
	return err
}

func (g *Group) propose(ctx context.Context, body *replicationv1.RaftProposal) (any, error) {
	if size := len(body.GetCommand()); size > MaxCommandBytes {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, MaxCommandBytes)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p, err := g.newProposal(body)
	if err != nil {
		return nil, err
	}
	if err := g.host.offer(ctx, func() { g.replica.propose(p) }); errors.Is(err, errStopped) {
		return nil, ErrNotLeader
	} else if err != nil {
		return nil, err
	}
	select {
	case o := <-p.done:
		return o.result, o.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", ErrInDoubt, ctx.Err())
	case <-g.host.life.Done():
		return nil, fmt.Errorf("%w: %w", ErrInDoubt, errStopped)
	}
}

func (g *Group) newProposal(body *replicationv1.RaftProposal) (*proposal, error) {
	body.Id = g.lastProposal.Add(1)
	data, err := proto.Marshal(body)
	return &proposal{body: body, data: data, done: make(chan outcome, 1)}, err
}
