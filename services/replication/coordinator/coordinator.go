package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/rafthost"
)

// stepTimeout bounds one opening, sealing, split or merge. What it cuts short is tried again.
const stepTimeout = 15 * time.Second

// Coordinator is one term of one vnode's leadership.
type Coordinator struct {
	Machine *metadata.Machine
	// Tasks end with the term.
	Tasks *notify.Tasks

	service *Service
	group   *rafthost.Group
	term    context.Context
	logger  *slog.Logger
	locks   locks
	mending notify.Signal // there may be copies to fill, move or delete
	// unfillable holds the keys of segments for which a node could not get a whole copy.
	unfillable sync.Map

	mu       sync.Mutex
	shunned  map[string]time.Time // nodes that failed as primary, and when
	demand   map[string]int       // ranges that groups could use, by topic
	surveyed survey               // the latest of all open segments
}

type segmentKey struct{ topic, number uint64 }

func newCoordinator(term context.Context, s *Service, group *rafthost.Group) *Coordinator {
	return &Coordinator{
		Machine: group.Machine().(*metadata.Machine), Tasks: notify.NewTasks(term),
		service: s, group: group, term: term, logger: s.Logger.With("vnode", group.ID()),
		mending: notify.NewSignal(), shunned: map[string]time.Time{}, demand: map[string]int{},
	}
}

// Change commits a command about a topic, and returns the topic as that leaves it.
func (c *Coordinator) Change(ctx context.Context, topic *metadata.Topic, cmd *replicationv1.Command) (*metadata.Topic, error) {
	cmd.Topic, cmd.TopicId = topic.Name(), topic.ID()
	return c.propose(ctx, cmd)
}

func (c *Coordinator) propose(ctx context.Context, cmd *replicationv1.Command) (*metadata.Topic, error) {
	return c.commit(cmd, func(data []byte) (any, error) { return c.group.Propose(ctx, data) })
}

// proposeAs is propose for the rebalancer, whose commands a later lease holder's supersede.
func (c *Coordinator) proposeAs(ctx context.Context, epoch ring.Epoch, cmd *replicationv1.Command) error {
	_, err := c.commit(cmd, func(data []byte) (any, error) { return c.group.ProposeAs(ctx, epoch, data) })
	return err
}

func (c *Coordinator) commit(cmd *replicationv1.Command, propose func([]byte) (any, error)) (*metadata.Topic, error) {
	data, err := proto.Marshal(cmd)
	if err != nil {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "encode command: %v", err)
	}
	applied, err := propose(data)
	if err != nil {
		return nil, c.explain(err)
	}
	result := applied.(metadata.Result)
	return result.Topic, result.Err
}

// explain turns an error of the raft group into one for the router, which retries all that are unavailable.
func (c *Coordinator) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, rafthost.ErrNotLeader):
		return c.service.notCoordinator(c.group.ID())
	case errors.Is(err, rafthost.ErrStaleEpoch):
		return connect.NewError(connect.CodeAborted, err.Error())
	case errors.Is(err, rafthost.ErrTooLarge):
		return connect.NewError(connect.CodeResourceExhausted, err.Error())
	default:
		return connect.Errorf(connect.CodeUnavailable, "vnode %d: %v", c.group.ID(), err)
	}
}

// onRanges runs step on the latest topic while no other step touches the given ranges, which
// are in rising order. Once begun it outlives an impatient caller, or retries would never finish it.
func (c *Coordinator) onRanges(ctx context.Context, topic *metadata.Topic, ranges []uint64, step func(context.Context, *metadata.Topic) error) error {
	for _, id := range ranges {
		unlock, err := c.locks.lock(ctx, rangeKey{topic.ID(), id})
		if err != nil {
			return err
		}
		defer unlock()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	defer context.AfterFunc(c.term, cancel)()
	topic, err := c.Machine.Topic(topic.Name(), topic.ID())
	if err != nil {
		return err
	}
	return step(ctx, topic)
}

// onSegment runs step on the range of an unsealed segment, unless another step has sealed it first.
func (c *Coordinator) onSegment(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment, step rangeStep) error {
	return c.onRanges(ctx, topic, []uint64{segment.GetRange()}, func(ctx context.Context, topic *metadata.Topic) (err error) {
		if r, _ := topic.Range(segment.GetRange()); r.Unsealed().GetNumber() == segment.GetNumber() {
			_, err = step(ctx, topic, r.GetId())
		}
		return err
	})
}

// rangeStep changes one range, which its caller holds, and returns the topic as that leaves it.
type rangeStep func(ctx context.Context, topic *metadata.Topic, id uint64) (*metadata.Topic, error)

// background runs a job unless one with the same key is under way. Success may leave copies to
// mend. A failure is only logged: whoever wanted the job done will find it undone, and ask again.
func (c *Coordinator) background(key any, what string, job func(context.Context) error) {
	unlock, ok := c.locks.tryLock(key)
	if !ok {
		return
	}
	c.Tasks.Go(func(ctx context.Context) {
		err := job(ctx)
		unlock()
		if err == nil {
			c.mending.Raise()
		} else if ctx.Err() == nil {
			c.logger.Debug("could not "+what, "error", err)
		}
	})
}

func (c *Coordinator) primaryOn(node string) replicationv1connect.PeerPrimaryServiceClient {
	return replicationv1connect.NewPeerPrimaryServiceClient(c.service.Monitor.Client(rpc.Control, node))
}

func (c *Coordinator) copiesOn(node string) replicationv1connect.PeerCopyServiceClient {
	return replicationv1connect.NewPeerCopyServiceClient(c.service.Monitor.Client(rpc.Control, node))
}

func primary(segment *logv1.Segment) string { return segment.GetReplicas()[0].GetNode() }

func ref(topic *metadata.Topic, segment *logv1.Segment) *replicationv1.SegmentRef {
	return &replicationv1.SegmentRef{TopicId: topic.ID(), Number: segment.GetNumber()}
}

func assignment(topic *metadata.Topic, segment *logv1.Segment, replica *logv1.Replica) *replicationv1.Assignment {
	return &replicationv1.Assignment{Segment: ref(topic, segment), Topic: topic.Name(), Base: segment.GetBase(), Assigned: replica.GetAssigned()}
}
