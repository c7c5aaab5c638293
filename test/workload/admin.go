package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/test/check"
)

// doubtsPerName bounds the calls in doubt on one name: each doubles what the checker must search.
const doubtsPerName = 6

// StartAdmins has callers create, update, describe and delete one topic, through any node.
func (w *Workload) StartAdmins(callers int, pause time.Duration) {
	var doubts atomic.Int64
	for range callers {
		w.repeat(pause, func(ctx context.Context, rng *rand.Rand) error {
			name := fmt.Sprint("contested-", doubts.Load()/doubtsPerName)
			verbs := []check.Verb{check.Create, check.Create, check.Update, check.Update, check.Describe, check.Describe, check.Delete}
			if w.CallTopic(ctx, w.conn(rng.Int()), name, verbs[rng.IntN(len(verbs))]) != nil {
				doubts.Add(1)
			}
			return nil
		})
	}
}

// CallTopic makes one call on a topic name, and records it. It fails if the outcome is in doubt.
func (w *Workload) CallTopic(ctx context.Context, conn *connect.Client, name string, verb check.Verb) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	w.contested.Store(name, true)
	// A size that no topic reaches serves as the value of a register.
	value := 1<<40 + w.serial.Add(1)
	op := w.History.BeginTopicOp(name, verb, value)
	topic, err := callTopic(ctx, logv1connect.NewTopicServiceClient(conn), op)
	if code := connect.CodeOf(err); err != nil && code != connect.CodeAlreadyExists && code != connect.CodeNotFound {
		return err
	}
	w.History.EndTopicOp(op, check.TopicAnswer{OK: err == nil, ID: topic.GetId(), Value: topic.GetSettings().GetRetentionBytes()})
	return nil
}

func callTopic(ctx context.Context, topics logv1connect.TopicServiceClient, op *check.TopicOp) (*logv1.Topic, error) {
	settings := &logv1.TopicSettings{RetentionBytes: new(op.Value)}
	switch op.Verb {
	case check.Create:
		res, err := topics.CreateTopic(ctx, &logv1.CreateTopicRequest{Name: op.Name, Settings: settings})
		return res.GetTopic(), err
	case check.Update:
		res, err := topics.UpdateTopic(ctx, &logv1.UpdateTopicRequest{Name: op.Name, Settings: settings})
		return res.GetTopic(), err
	case check.Delete:
		_, err := topics.DeleteTopic(ctx, &logv1.DeleteTopicRequest{Name: op.Name})
		return nil, err
	default:
		res, err := topics.DescribeTopic(ctx, &logv1.DescribeTopicRequest{Name: op.Name})
		return res.GetTopic(), err
	}
}
