package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// DefaultMaxUncommitted is the default of [MemberConfig.MaxUncommitted].
const DefaultMaxUncommitted = 1_000_000

// MemberConfig configures a member of a consumer group. The zero value suits most uses.
type MemberConfig struct {
	// Name begins the member's id in `braid group describe`. The rules of topic names apply.
	Name string
	// StopAtEnd stops once the group has committed all that the topic held at the time of
	// joining. Otherwise the member waits for new records.
	StopAtEnd bool
	// ProgressTimeout is how long records may wait for the member without a commit before it is
	// evicted, and so bounds the handling of one record. Default 30 s, from 1 s to 1 h.
	ProgressTimeout time.Duration
	// MaxUncommitted bounds the records that have been delivered and not committed, and so how
	// many a crash repeats.
	MaxUncommitted int
	// ReadAheadBytes bounds the records that have been received and not yet delivered.
	ReadAheadBytes int
}

// Member is one reader of a consumer group, for callers that handle records in batches or
// commit them themselves; [Client.ConsumeGroup] serves the rest. The cluster gives it a share
// of the topic's ranges, and each key's records reach the group in order and at least once.
// It is not safe for concurrent use.
type Member struct {
	client       *Client
	topic, group string
	cfg          MemberConfig
	end          cursor.Cursor // of the topic, at the time of joining

	session *session // nil from its end until the next Poll
	current chunk
	holding *holding // of current
	records []Delivery
	final   error // what every further Poll returns
}

// Join makes the caller a member of a group, which begins at the start of the topic if it is
// new. The member must be closed. Join uses ctx only for joining.
func (c *Client) Join(ctx context.Context, topic, group string, cfg MemberConfig) (*Member, error) {
	if cfg.MaxUncommitted < 0 || cfg.ReadAheadBytes < 0 {
		return nil, errors.New("client.MemberConfig: MaxUncommitted and ReadAheadBytes cannot be negative; leave them 0 for their defaults")
	}
	cfg.Name, cfg.MaxUncommitted = cmp.Or(cfg.Name, "member"), cmp.Or(cfg.MaxUncommitted, DefaultMaxUncommitted)
	end, err := c.seekCursor(ctx, topic, Position{end: cfg.StopAtEnd}) // either tells the topic's id
	if err != nil {
		return nil, err
	}
	m := &Member{client: c, topic: topic, group: group, cfg: cfg, end: *end}
	m.session = m.startSession()
	select {
	case <-m.session.admitted:
		return m, nil
	case <-m.session.done:
		if err = context.Cause(m.session.ctx); errors.Is(err, io.EOF) || fenced(err) {
			return m, nil
		}
		return nil, err
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), m.Close())
	}
}

// Poll waits for records, and returns from 1 to limit of them. It overwrites the slice that it
// returned before, but never the bytes that one pointed to. It commits nothing: call
// [Member.Handled] or [Client.Commit], or it waits once MaxUncommitted records are out.
//
// With StopAtEnd it returns io.EOF at the end. An error with REASON_MEMBER_STALLED says that the
// member was evicted while it held uncommitted records. After that or any other error a further call goes
// on, joining again if need be. Failovers, resets and skips cause no error.
func (m *Member) Poll(ctx context.Context, limit int) ([]Delivery, error) {
	m.records = m.records[:0]
	for m.final == nil {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if m.session == nil {
			m.session = m.startSession()
		}
		switch {
		case m.session.ctx.Err() != nil:
			if err := m.endSession(); err != nil {
				return nil, err
			}
		case m.current.offset >= m.current.end:
			m.refill(ctx)
		case m.take(ctx, max(limit, 1)):
			return m.records, nil
		}
	}
	return nil, m.final
}

// take delivers from the current chunk. If it cannot, it drops the chunk or waits for a commit.
func (m *Member) take(ctx context.Context, limit int) bool {
	s, from := m.session, m.current.offset
	wanted := min(uint64(limit), m.current.end-from)
	s.gatherRoom(ctx, wanted)
	count, wake := s.deliver(m.holding, from, wanted)
	if wake != nil {
		select {
		case <-wake:
		case <-s.ctx.Done():
		case <-ctx.Done():
		}
		return false
	}
	for range count {
		if m.records = append(m.records, Delivery{}); !m.current.next(&m.records[len(m.records)-1]) {
			m.records = m.records[:0]
			s.end(m.current.err) // before anything can commit what was counted as delivered
			return false
		}
	}
	if count == 0 {
		m.current = chunk{}
	}
	return count > 0
}

// refill waits for the next chunk of a range that the member holds.
func (m *Member) refill(ctx context.Context) {
	s := m.session
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	next, err := s.feed.next(ctx)
	if errors.Is(err, ErrClosed) {
		s.end(err)
	}
	if m.current, m.holding = (chunk{}), s.holdingOf(next); m.holding == nil {
		return
	}
	if m.current = next; next.err != nil {
		s.end(next.err)
	} else if next.last {
		s.hurry.Raise() // the range's children are waiting for the commit
	}
}

// endSession drops a session that has ended, and returns what the caller should hear of that.
func (m *Member) endSession() error {
	s := m.session
	<-s.done
	m.session, m.current = nil, chunk{}
	switch err := context.Cause(s.ctx); {
	case errors.Is(err, io.EOF), errors.Is(err, ErrClosed):
		m.final = err
		return err
	case fenced(err), Reason(err) == logv1.Reason_REASON_CURSOR_EXPIRED && s.generation != 0: // joining tells the remedy
		return nil
	case Reason(err) == logv1.Reason_REASON_MEMBER_STALLED && s.uncommitted() == 0: // it had been given nothing, as in an outage
		return nil
	default:
		return err
	}
}

// Handled says that every record that Poll has returned is dealt with. They are committed in
// the background, within about 100 ms.
func (m *Member) Handled() {
	if s := m.session; s != nil && s.ctx.Err() == nil {
		s.handled.Store(s.delivered)
		s.work.Raise()
	}
}

// Receipt is what [Client.Commit] takes to commit record i of the latest Poll, and with it
// every record that the member was given before that one.
func (m *Member) Receipt(i int) string {
	_ = m.records[i]
	return m.session.receipt(m.session.delivered - uint64(len(m.records)-i-1)).String()
}

// Close commits what [Member.Handled] has marked, and hands the member's ranges to the others.
// It waits at most 20 s for the cluster. An error means that records may be delivered again.
func (m *Member) Close() error { return m.leave("") }

// leave is Close. An obstacle says why the first record that is not handled could not be.
func (m *Member) leave(obstacle string) (err error) {
	if s := m.session; s != nil {
		ctx, cancel := context.WithTimeout(s.ctx, farewellTimeout)
		defer cancel()
		if err = s.commit(ctx); err != nil {
			err = fmt.Errorf("the last records are not committed, and will be delivered again: %w", cmp.Or(context.Cause(s.ctx), err))
		}
		s.end(&departure{obstacle})
		<-s.done
	}
	m.session, m.records, m.final = nil, nil, ErrClosed
	return err
}

// fenced reports whether err says only that a membership is over, and another may begin.
func fenced(err error) bool {
	return Reason(err) == logv1.Reason_REASON_STALE_GENERATION || Reason(err) == logv1.Reason_REASON_UNKNOWN_GROUP
}

// refused is final, for calls that may also meet a limit of the group.
func refused(err error) bool {
	return final(err) || rpc.Answered(err) && connect.CodeOf(err) == connect.CodeResourceExhausted
}
