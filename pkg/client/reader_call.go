package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
)

// readSilence is how long a replica, which speaks every second, may say nothing.
const readSilence = 3 * time.Second

var (
	errReplicaSilent = errors.New("the replica does not answer")
	// errNoRoom ends the call of a reader that has fallen behind while it had no turn.
	errNoRoom = errors.New("the feed is full")
)

// readReplica makes one call, and returns nil if that ends in order.
func (r *reader) readReplica(ctx context.Context, node *logv1.Node, segment *logv1.Segment, end uint64) error {
	f := r.feed
	if err := f.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	r.hasTurn = true
	defer r.yieldTurn()
	peer, err := f.client.network.client(rpc.Read, f.client.network.reach(ctx, node))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(r.patience, func() { cancel(errReplicaSilent) })
	defer silence.Stop()

	request := &logv1.ReadRequest{
		Topic: f.topic, TopicId: f.topicID, Segment: segment.GetNumber(), Offset: r.offset, End: end, MaxBytes: uint64(f.bytes),
	}
	call, err := logv1connect.NewBatchServiceClient(peer).Read(ctx, request)
	if err == nil {
		defer call.Close()
		err = r.receive(ctx, call, silence, end == 0)
	}
	if err != nil && errors.Is(context.Cause(ctx), errReplicaSilent) {
		r.patience *= 2
		return errReplicaSilent
	}
	return err
}

// receive hands over what the call brings. Silence runs only while it waits for the replica.
func (r *reader) receive(ctx context.Context, call logv1connect.BatchServiceReadClientStream, silence *time.Timer, following bool) error {
	for first := true; r.offset < r.stop; first = false {
		asked := time.Now()
		response, err := call.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		silence.Stop()
		r.patience = max(readSilence, 2*time.Since(asked))
		if len(response.GetBatches()) > 0 {
			if err := r.handOver(ctx, response.GetBatches()); err != nil {
				return err
			}
		}
		if len(response.GetBatches()) > 0 || !first {
			r.trouble = trouble{}
		}
		if following && r.offset >= response.GetCommit() {
			r.yieldTurn() // it has caught up, and may wait for long
		}
		silence.Reset(r.patience)
	}
	return nil
}

// handOver checks that the batches are whole and hold the reader's offset, and feeds them on.
func (r *reader) handOver(ctx context.Context, batches []byte) error {
	first, _, err := record.Split(batches)
	if err != nil {
		return err
	}
	end, err := record.CheckRun(batches, min(first.Offset(), r.offset))
	if err != nil || end <= r.offset {
		return err
	}
	next := chunk{from: r.from, source: r.source, offset: r.offset, end: min(end, r.stop), batches: batches}
	if r.hasTurn {
		err = r.feed.put(ctx, next)
	} else if !r.feed.offer(next) {
		err = errNoRoom
	}
	if err == nil {
		r.offset = next.end
	}
	return err
}

func (r *reader) yieldTurn() {
	if r.hasTurn {
		r.feed.turns.Release(1)
	}
	r.hasTurn = false
}
