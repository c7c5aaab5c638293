package coordinator

import (
	"context"
	"time"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/services/replication/metadata"
)

// stepTimeout bounds one opening, sealing, split or merge. What it cuts short is tried again.
const stepTimeout = 15 * time.Second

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
// heal. A failure is only logged: whoever wanted the job done will find it undone, and ask again.
func (c *Coordinator) background(key any, what string, job func(context.Context) error) {
	unlock, ok := c.locks.tryLock(key)
	if !ok {
		return
	}
	c.Tasks.Go(func(ctx context.Context) {
		err := job(ctx)
		unlock()
		if err == nil {
			c.healing.Raise()
		} else if ctx.Err() == nil {
			c.logger.Debug("could not "+what, "error", err)
		}
	})
}
