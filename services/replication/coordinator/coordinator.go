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
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/rafthost"
)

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
	healing notify.Signal // there may be copies to fill, move or delete
	// unfillable holds the keys of segments for which a node could not get a whole copy.
	unfillable sync.Map

	mu       sync.Mutex
	shunned  map[string]time.Time // nodes that failed as primary, and when
	demand   map[string]int       // ranges that groups could use, by topic
	surveyed survey               // the latest of all open segments
}

type segmentKey struct{ topic, number uint64 }

func keyOf(topic *metadata.Topic, segment *logv1.Segment) segmentKey {
	return segmentKey{topic.ID(), segment.GetNumber()}
}

func newCoordinator(term context.Context, s *Service, group *rafthost.Group) *Coordinator {
	return &Coordinator{
		Machine: group.Machine().(*metadata.Machine), Tasks: notify.NewTasks(term),
		service: s, group: group, term: term, logger: s.Logger.With("vnode", group.ID()),
		healing: notify.NewSignal(), shunned: map[string]time.Time{}, demand: map[string]int{},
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
