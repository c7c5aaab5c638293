package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	// commitEvery paces the commits that nobody is waiting for.
	commitEvery = 100 * time.Millisecond
	// joinSilence is how long the stream of assignments, which speaks every second, may say nothing.
	joinSilence = 2500 * time.Millisecond
	// farewellTimeout bounds the last commit, and then the leaving. It outlasts an election.
	farewellTimeout = 10 * time.Second
)

var errJoinSilent = errors.New("the group's coordinator does not answer")

// session is one membership of a group. It outlives broken streams and changes of coordinator,
// and its goroutines follow the assignments, commit, and release revoked ranges.
type session struct {
	client  *Client
	request *logv1.JoinRequest // without a generation
	feed    *feed
	tally

	// ctx ends with the membership, and its cause says why.
	ctx      context.Context
	end      context.CancelCauseFunc
	admitted chan struct{} // closed at the first assignment
	done     chan struct{} // closed once the goroutines have ended
}

// departure ends the session of a member that is closed.
type departure struct{ obstacle string }

func (*departure) Error() string { return "the member has left" }

func (m *Member) startSession() *session {
	s := &session{
		client: m.client, feed: m.client.newFeed(m.topic, m.end.Topic, m.cfg.ReadAheadBytes),
		request: &logv1.JoinRequest{
			Topic: m.topic, TopicId: m.end.Topic, Group: m.group, Member: fmt.Sprintf("%s-%012x", m.cfg.Name, rand.Uint64()>>16),
			ProgressTimeout: durationpb.New(m.cfg.ProgressTimeout),
		},
		topic: m.end.Topic, limit: uint64(m.cfg.MaxUncommitted), holdings: map[uint64]*holding{},
		work: notify.NewSignal(), hurry: notify.NewSignal(),
		admitted: make(chan struct{}), done: make(chan struct{}),
	}
	if m.cfg.StopAtEnd {
		s.request.Until, s.until = m.end.String(), &m.end
	}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	if !m.client.tasks.Go(s.run) {
		s.end(ErrClosed)
		close(s.done)
	}
	return s
}

func (s *session) run(open context.Context) {
	defer close(s.done)
	defer context.AfterFunc(open, func() { s.end(ErrClosed) })()
	var committing sync.WaitGroup
	committing.Go(func() { s.end(s.keepCommitting()) })
	s.end(s.follow())
	committing.Wait()
	s.feed.close()
	if s.generation != 0 && !fenced(context.Cause(s.ctx)) {
		ctx, cancel := context.WithTimeout(open, farewellTimeout)
		defer cancel()
		// If this fails, the coordinator evicts the member all the same: its stream has ended.
		_, _ = newQuestion(logv1connect.NewAssignmentServiceClient, logv1connect.AssignmentServiceClient.Leave, &logv1.LeaveRequest{
			Topic: s.request.GetTopic(), TopicId: s.topic, Group: s.request.GetGroup(), Member: s.request.GetMember(), Obstacle: s.obstacle(),
		}).ask(ctx, s.client)
	}
}

// obstacle is the record to blame for the end of the session, if there is one.
func (s *session) obstacle() *logv1.Obstacle {
	obstacle, progressed := s.firstUnhandled()
	left, closed := errors.AsType[*departure](context.Cause(s.ctx))
	switch {
	case obstacle == nil:
	case closed && left.obstacle != "":
		obstacle.Cause = strings.ToValidUTF8(fmt.Sprintf("%.256s", left.obstacle), "?")
	case closed && !progressed:
		obstacle.Cause = "a member was given it, and left without committing anything"
	case Reason(context.Cause(s.ctx)) == logv1.Reason_REASON_MEMBER_STALLED:
		obstacle.Cause = "a member was given it, and was evicted for committing nothing in time"
	default:
		return nil
	}
	return obstacle
}

// follow keeps a stream of assignments open, through whichever entry works.
func (s *session) follow() error {
	var failing trouble
	for c := s.client; ; {
		entry, _ := c.entries.best()
		heard, err := s.listen(entry)
		if s.suspend(); refused(err) || s.ctx.Err() != nil {
			return err
		}
		if c.entries.failed(entry.Addr); heard {
			failing = trouble{}
		}
		if err := failing.endure(s.ctx, err, c.timeout); err != nil {
			return err
		}
	}
}

// listen makes one call, and reports whether it brought anything.
func (s *session) listen(entry rpc.Target) (heard bool, _ error) {
	peer, err := s.client.network.client(rpc.Control, entry)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	silence := time.AfterFunc(joinSilence, cancel)
	defer silence.Stop()
	request := proto.CloneOf(s.request)
	request.Generation = s.generation
	call, err := logv1connect.NewAssignmentServiceClient(peer).Join(ctx, request)
	if err != nil {
		return false, err
	}
	defer call.Close()
	for ; ; heard = true {
		news, err := call.Receive()
		if err != nil {
			if ctx.Err() != nil {
				err = errJoinSilent
			}
			return heard, err
		}
		silence.Reset(joinSilence)
		if s.generation == 0 {
			close(s.admitted)
		}
		if s.learn(news, s.feed); news.GetReached() {
			s.end(io.EOF)
		}
	}
}

func (s *session) keepCommitting() error {
	for {
		select {
		case <-s.work:
		case <-s.ctx.Done():
			return nil
		}
		if err := s.commit(s.ctx); err != nil {
			return err
		}
		releasable, revoking := s.revoked()
		if len(releasable) > 0 {
			_, err := newQuestion(logv1connect.NewAssignmentServiceClient, logv1connect.AssignmentServiceClient.Release, &logv1.ReleaseRequest{
				Topic: s.request.GetTopic(), TopicId: s.topic, Group: s.request.GetGroup(), Assignments: releasable,
			}).ask(s.ctx, s.client)
			if err != nil {
				return err
			}
		}
		if !revoking {
			notify.Wait(s.ctx, s.hurry, commitEvery)
		}
	}
}

// commit commits what has been handled, if any of it is uncommitted.
func (s *session) commit(ctx context.Context) error {
	receipt := s.receipt(s.handled.Load())
	if len(receipt.Offsets) == 0 {
		return nil
	}
	err := s.client.Commit(ctx, s.request.GetTopic(), s.request.GetGroup(), receipt.String())
	if err == nil {
		s.committed(receipt)
	}
	return err
}
