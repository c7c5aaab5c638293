package groups

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/services/replication/coordinator"
	"github.com/braid/braid/services/replication/metadata"
)

// idleBeat lets a member tell a quiet group from a dead connection.
const idleBeat = time.Second

type sessionKey struct {
	group      string
	generation uint64
}

// session is one stream to one member.
type session struct {
	news  chan *logv1.JoinResponse // holds the latest that has not been sent
	until *cursor.Cursor           // where the member means to stop, or nil
	ended context.Context
	end   context.CancelCauseFunc
}

// attach opens a session for a member of the group, in place of any that it has.
func (s *Service) attach(c *coordinator.Coordinator, topic *metadata.Topic, key sessionKey, opened *session) (detach func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keeperOf(c, topic)
	if former := k.sessions[key]; former != nil {
		former.end(connect.NewError(connect.CodeUnavailable, "the member has joined on another stream"))
	}
	opened.ended, opened.end = context.WithCancelCause(k.ended)
	k.sessions[key] = opened
	k.wake.Raise()
	return func() {
		opened.end(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		if k.sessions[key] == opened {
			delete(k.sessions, key)
			k.wake.Raise()
		}
	}
}

// serve sends the session's news until it ends.
func (s *session) serve(ctx context.Context, stream logv1connect.AssignmentServiceJoinServerStream) error {
	var (
		latest *logv1.JoinResponse
		idle   <-chan time.Time
	)
	for {
		select {
		case latest = <-s.news:
		case <-idle:
		case <-s.ended.Done():
			return context.Cause(s.ended)
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := stream.Send(latest); err != nil {
			return err
		}
		idle = time.After(idleBeat)
	}
}
