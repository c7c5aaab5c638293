package replica

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

const (
	// responseBytes holds a batch of the usual size, and bounds a response unless one batch is larger.
	responseBytes = 1<<20 + 128<<10
	// readBudgetBytes bounds the responses in memory at once.
	readBudgetBytes = 48 * responseBytes
	idleBeat        = time.Second
)

type readBuffer [responseBytes]byte

var readBuffers = sync.Pool{New: func() any { return new(readBuffer) }}

// Read streams a segment's committed batches to a consumer.
func (r *Replica) Read(ctx context.Context, req *logv1.ReadRequest, stream logv1connect.BatchServiceReadServerStream) error {
	rd := &reading{replica: r, stream: stream, id: store.ID{Topic: req.GetTopicId(), Segment: req.GetSegment()}, offset: req.GetOffset(), maxBytes: req.GetMaxBytes()}
	info, err := r.Store.Stat(rd.id)
	if err == nil && info.TopicName != req.GetTopic() { // rights are granted by name
		err = store.ErrNotFound
	}
	if err != nil {
		return badCopy(rd.id, err)
	}
	mark := r.mark(rd.id)
	switch end := req.GetEnd(); {
	case mark != nil && end == 0:
		return rd.follow(ctx, mark)
	case mark != nil:
		// This node has not heard of the seal, so it vouches only for what it knows to be committed.
		if commit, _ := mark.Watch(); commit < end {
			return badCopy(rd.id, store.ErrShort)
		}
		return rd.sendUpTo(ctx, end)
	case end != 0:
		return rd.sendUpTo(ctx, end)
	case info.Sealed: // since the consumer asked where to read
		return rd.sendUpTo(ctx, info.End)
	default:
		return fault.New(logv1.Reason_REASON_SEGMENT_CLOSED, "segment %d is not open on this node", rd.id.Segment)
	}
}

func (r *Replica) mark(id store.ID) *segment.Mark {
	for _, role := range r.Roles {
		if mark := role.Mark(id); mark != nil {
			return mark
		}
	}
	return nil
}

// reading is one consumer's progress through one segment.
type reading struct {
	replica  *Replica
	stream   logv1connect.BatchServiceReadServerStream
	id       store.ID
	offset   uint64
	sent     uint64
	maxBytes uint64
}

func (rd *reading) satisfied() bool { return rd.maxBytes != 0 && rd.sent >= rd.maxBytes }

func (rd *reading) follow(ctx context.Context, mark *segment.Mark) error {
	beat := time.NewTicker(idleBeat)
	defer beat.Stop()
	for due := true; ; {
		commit, moved := mark.Watch()
		var err error
		if commit > rd.offset {
			err = rd.sendUpTo(ctx, commit)
		} else if due && moved != nil {
			err = rd.stream.Send(&logv1.ReadResponse{Commit: commit})
		}
		if err != nil || moved == nil || rd.satisfied() {
			return err
		}
		select {
		case <-moved:
			due = false
		case <-beat.C:
			due = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (rd *reading) sendUpTo(ctx context.Context, limit uint64) error {
	for rd.offset < limit && !rd.satisfied() {
		if err := rd.sendOne(ctx, limit); err != nil {
			return err
		}
	}
	return nil
}

func (rd *reading) sendOne(ctx context.Context, limit uint64) error {
	grant, err := rd.replica.responses.Acquire(ctx, responseBytes)
	if err != nil {
		return err
	}
	defer grant.Release()
	buf := readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buf)
	room := uint64(len(buf))
	if rd.maxBytes != 0 {
		room = min(room, rd.maxBytes-rd.sent)
	}
	batches, err := rd.replica.read(rd.id, rd.offset, limit, buf[:0:room])
	if err != nil {
		return err
	}
	for batch := range record.Batches(batches) {
		rd.offset = batch.End()
	}
	rd.sent += uint64(len(batches))
	rd.replica.served.Add(ctx, int64(len(batches)))
	if !grant.Copied() {
		batches = bytes.Clone(batches)
	}
	return grant.Send(func() error { return rd.stream.Send(&logv1.ReadResponse{Batches: batches, Commit: limit}) })
}
