package coordinator

import (
	"context"
	"sync"
	"time"

	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/metadata"
)

// primaryTimeout is how long a primary that still has a pulse may take over a call.
const primaryTimeout = 2 * time.Second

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

type reply[T any] struct {
	node  string
	value T
	err   error
}

// askAll asks replicas at once, and delivers one reply for each. Stop cancels those still out.
func askAll[T any](ctx context.Context, replicas []*logv1.Replica, ask func(context.Context, *logv1.Replica) (T, error)) (replies <-chan reply[T], stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	out := make(chan reply[T], len(replicas))
	var asking sync.WaitGroup
	for _, replica := range replicas {
		asking.Go(func() {
			value, err := ask(ctx, replica)
			out <- reply[T]{replica.GetNode(), value, err}
		})
	}
	return out, func() { cancel(); asking.Wait() }
}

// pulses tells each node's account of itself, or nil for one that is down. It asks about each
// once, so that one decision rests on one picture.
func (s *Service) pulses(ctx context.Context) func(node string) *replicationv1.NodeStatus {
	taken := map[string]*replicationv1.NodeStatus{}
	return func(node string) *replicationv1.NodeStatus {
		status, asked := taken[node]
		if !asked {
			status, _ = s.Monitor.Status(ctx, node)
			taken[node] = status
		}
		return status
	}
}
