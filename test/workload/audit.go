package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cespare/xxhash/v2"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/test/check"
)

// Healthy returns nil if the cluster says that everything is available and fully replicated.
func Healthy(ctx context.Context, conn *connect.Client) error {
	status, err := rebalancerv1connect.NewStatusServiceClient(conn).GetStatus(ctx, &rebalancerv1.GetStatusRequest{})
	if err == nil && status.GetHealth() != rebalancerv1.Health_HEALTH_HEALTHY {
		err = fmt.Errorf("the status is %s: %v", status.GetHealth(), status.GetFindings())
	}
	return err
}

// Dial reaches the node that has the given id.
type Dial func(node string) (*connect.Client, error)

// Audit completes the history of a cluster that has healed: it stops the clients, reads each topic
// for the last time, and fetches every copy. Each step must succeed within patience.
func (w *Workload) Audit(ctx context.Context, patience time.Duration, dial Dial) error {
	errs := []error{w.Stop()}
	await := func(what string, step func(context.Context) error) {
		if err := check.Eventually(ctx, patience, step); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", what, err))
		}
	}
	for _, topic := range names(&w.used) {
		var records []check.Record
		await("read "+topic, func(ctx context.Context) (err error) {
			records, err = w.scan(ctx, topic, true)
			return err
		})
		await("tail "+topic, func(context.Context) error { return w.tailersHave(topic, len(records)) })
		await("compare the copies of "+topic, func(ctx context.Context) error { return w.compareCopies(ctx, topic, dial) })
	}
	for _, name := range names(&w.contested) {
		await("describe "+name, func(ctx context.Context) error { return w.CallTopic(ctx, w.conn(0), name, check.Describe) })
	}
	return errors.Join(errs...)
}

// compareCopies fetches every copy of a topic's sealed segments from its node, for the checker.
// It fails, and records nothing, while a seal or a repair is under way. Fetching a damaged copy
// sets off its repair.
func (w *Workload) compareCopies(ctx context.Context, topic string, dial Dial) error {
	described, err := w.Client.DescribeTopic(ctx, topic)
	if err != nil {
		return err
	}
	var (
		copies []check.Copy
		failed error
	)
	for _, segment := range described.GetSegments() {
		if segment.GetState() == logv1.SegmentState_SEGMENT_STATE_OPEN {
			continue
		}
		for _, replica := range segment.GetReplicas() {
			c := check.Copy{Topic: topic, Segment: segment.GetNumber(), Node: described.GetNodeNames()[replica.GetNode()], SealedEnd: segment.GetEnd()}
			if !replica.GetComplete() {
				return fmt.Errorf("%s has not confirmed segment %d, which is %s", c.Node, c.Segment, segment.GetState())
			}
			conn, err := dial(replica.GetNode())
			if err == nil {
				c.End, c.Digest, err = fetchCopy(ctx, conn, described.GetTopic().GetId(), segment)
			}
			if err != nil {
				failed = fmt.Errorf("segment %d on %s: %w", c.Segment, c.Node, err)
			}
			copies = append(copies, c)
		}
	}
	if failed != nil {
		return failed
	}
	for _, c := range copies {
		w.History.AddCopy(c)
	}
	return nil
}

func fetchCopy(ctx context.Context, conn *connect.Client, topicID uint64, segment *logv1.Segment) (end, digest uint64, err error) {
	node, ref := replicationv1connect.NewPeerCopyServiceClient(conn), &replicationv1.SegmentRef{TopicId: topicID, Number: segment.GetNumber()}
	hash := xxhash.New()
	for offset := segment.GetBase(); offset < segment.GetEnd(); {
		res, err := node.FetchBatches(ctx, &replicationv1.FetchBatchesRequest{Segment: ref, Offset: offset, End: segment.GetEnd()})
		if err != nil {
			return 0, 0, err
		}
		if offset, err = record.CheckRun(res.GetBatches(), offset); err != nil {
			return 0, 0, err
		}
		_, _ = hash.Write(res.GetBatches()) // it cannot fail
	}
	stat, err := node.Stat(ctx, &replicationv1.StatRequest{Segment: ref})
	if err == nil && stat.GetCopy().GetDamaged() {
		err = fmt.Errorf("it is still marked as damaged: %v", stat.GetCopy())
	}
	return stat.GetCopy().GetEnd(), hash.Sum64(), err
}
