package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// locateWait is how long the cluster holds the question of a reader that has nothing to read.
const locateWait = 20 * time.Second

var errNothingMore = errors.New("no replica has more of the segment")

// reader reads one range into a feed, segment after segment.
type reader struct {
	feed   *feed
	source *logv1.Stretch
	from   *logv1.Range
	offset uint64 // of the next record to hand over
	stop   uint64

	segments []*logv1.Segment // those ahead, as last located
	nodes    map[string]*logv1.Node

	hasTurn  bool
	trouble  trouble
	patience time.Duration // with a silent replica; it grows, in case the link is only slow
}

// run returns nil at the reader's stop, or at the end of a closed range.
func (r *reader) run(ctx context.Context) error {
	for r.offset < r.stop {
		var err error
		switch {
		case len(r.segments) == 0 && r.from.GetClosed() && r.offset >= r.from.GetEnd():
			return nil
		case len(r.segments) == 0:
			err = r.locate(ctx)
		case r.offset < r.segments[0].GetBase(): // an abandoned segment left a hole
			r.offset = r.segments[0].GetBase()
		case sealed(r.segments[0]) && r.offset >= r.segments[0].GetEnd():
			r.segments = r.segments[1:]
		default:
			err = r.readSegment(ctx, r.segments[0])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sealed(s *logv1.Segment) bool { return s.GetState() == logv1.SegmentState_SEGMENT_STATE_SEALED }

func (r *reader) locate(ctx context.Context) error {
	f := r.feed
	question := routeCall(logv1connect.RouteServiceClient.Locate, &logv1.LocateRequest{
		Topic: f.topic, TopicId: f.topicID, Range: r.from, Offset: r.offset, Wait: durationpb.New(locateWait),
	})
	question.wait = locateWait
	response, err := question.ask(ctx, f.client)
	if err != nil {
		return err
	}
	if r.learn(response.GetStretch(), response.GetNodes()); len(r.segments) == 0 {
		r.trouble = trouble{} // there was only nothing to read
	}
	return nil
}

func (r *reader) learn(stretch *logv1.Stretch, nodes map[string]*logv1.Node) {
	r.from, r.offset = stretch.GetRange(), max(r.offset, stretch.GetOffset())
	r.segments, r.nodes = stretch.GetSegments(), nodes
	for _, node := range nodes {
		r.feed.client.network.learn(node)
	}
}

// committedEnd is how far any replica may be asked to read the segment, or 0 if it must be followed.
// A replica may take the reader's word for it. Only a node's own client can give that for its stop,
// which is always an end that the cluster has told it; an application may stop at any cursor.
func (r *reader) committedEnd(segment *logv1.Segment) uint64 {
	switch {
	case sealed(segment):
		return segment.GetEnd()
	case r.feed.client.self != "" && r.stop != math.MaxUint64:
		return r.stop
	}
	return 0
}

// readSegment reads on from the first replica that serves. Whenever what it knows of the
// segment may be out of date, it forgets it.
func (r *reader) readSegment(ctx context.Context, segment *logv1.Segment) error {
	c, end, cause := r.feed.client, r.committedEnd(segment), errNothingMore
	for _, node := range c.rank(segment, r.nodes, end != 0) {
		offset := r.offset
		err := r.readReplica(ctx, node, segment, end)
		switch code := connect.CodeOf(err); {
		case ctx.Err() != nil:
			return ctx.Err()
		case code == connect.CodePermissionDenied || code == connect.CodeUnauthenticated:
			return err
		case errors.Is(err, errNoRoom), err == nil && r.offset > offset && end != 0:
			return nil
		case err == nil && r.offset > offset:
			r.segments = nil
			return nil
		case err != nil:
			if Reason(err) == logv1.Reason_REASON_UNSPECIFIED {
				c.shun(node.GetId())
			}
			cause = fmt.Errorf("segment %d: %w", segment.GetNumber(), err)
		}
	}
	r.segments = nil
	return r.trouble.endure(ctx, cause, c.timeout)
}
