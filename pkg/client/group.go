package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// ConsumeGroup joins a group, and calls handle for one record after another. A record is
// committed, in the background, only after handle has returned nil for it. The Delivery is
// overwritten after the call, but not the bytes that it points to.
//
// It leaves the group and returns when ctx ends, when handle fails or, with StopAtEnd, at the end.
// A record for which handle fails or panics is delivered again, to whichever member comes next,
// and `braid group describe` shows it with the error.
func (c *Client) ConsumeGroup(ctx context.Context, topic, group string, cfg MemberConfig, handle func(context.Context, *Delivery) error) (err error) {
	m, err := c.Join(ctx, topic, group, cfg)
	if err != nil {
		return err
	}
	obstacle := "the handler panicked"
	defer func() {
		if closeErr := m.leave(obstacle); closeErr != nil {
			err = errors.Join(err, closeErr)
		}
	}()
	obstacle, err = m.handleAll(ctx, handle)
	return err
}

func (m *Member) handleAll(ctx context.Context, handle func(context.Context, *Delivery) error) (obstacle string, _ error) {
	for {
		records, err := m.Poll(ctx, 1)
		switch {
		case err == nil:
		case errors.Is(err, io.EOF):
			return "", nil
		case Reason(err) == logv1.Reason_REASON_MEMBER_STALLED:
			continue
		default:
			return "", err
		}
		if err := handle(ctx, &records[0]); err != nil {
			if ctx.Err() == nil {
				obstacle = err.Error()
			}
			return obstacle, fmt.Errorf("handle the record at offset %d of range %d: %w", records[0].Offset, records[0].Range, err)
		}
		m.Handled()
	}
}
