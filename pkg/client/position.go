package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// Position is a place in a topic. The zero value is the start.
type Position struct {
	cursor string
	end    bool
	time   time.Time
}

// Start is before the oldest record that a topic keeps.
func Start() Position { return Position{} }

// End is after every record that has been acknowledged so far.
func End() Position { return Position{end: true} }

// AtTime is before the first record that was appended at or after t.
func AtTime(t time.Time) Position { return Position{time: t} }

// AtCursor is where [Consumer.Cursor] or the plain API stood. An empty cursor is the start.
func AtCursor(cursor string) Position { return Position{cursor: cursor} }

// Seek returns the cursor of a position in a topic.
func (c *Client) Seek(ctx context.Context, topic string, at Position) (string, error) {
	request := &logv1.SeekRequest{Topic: topic}
	switch {
	case at.cursor != "":
		return at.cursor, nil
	case at.end:
		request.Point = &logv1.SeekRequest_End{End: true}
	case !at.time.IsZero():
		request.Point = &logv1.SeekRequest_Time{Time: timestamppb.New(at.time)}
	}
	response, err := routeCall(logv1connect.RouteServiceClient.Seek, request).ask(ctx, c)
	return response.GetCursor(), err
}

func (c *Client) seekCursor(ctx context.Context, topic string, at Position) (*cursor.Cursor, error) {
	text, err := c.Seek(ctx, topic, at)
	if err != nil {
		return nil, err
	}
	parsed, err := cursor.Parse(text)
	if err != nil {
		return nil, fault.New(logv1.Reason_REASON_BAD_CURSOR, "%v", err)
	}
	return &parsed, nil
}
