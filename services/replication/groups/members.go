package groups

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/coordinator"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	defaultProgressTimeout = 30 * time.Second
	leastProgressTimeout   = time.Second
	mostProgressTimeout    = time.Hour
)

// Join admits a member, or finds it again, and tells it what it holds until it is a member no more.
func (s *Service) Join(ctx context.Context, req *logv1.JoinRequest, stream logv1connect.AssignmentServiceJoinServerStream) error {
	c, topic, err := s.enter(ctx, req.GetTopic(), req.GetTopicId())
	if err == nil && req.GetGeneration() == 0 {
		topic, err = admit(ctx, c, topic, req)
	}
	if err != nil {
		return err
	}
	group, err := topic.Group(req.GetGroup())
	if err != nil {
		return err
	}
	member := group.Member(req.GetMember())
	if member == nil {
		return metadata.NoMember(group.Name)
	}
	session := &session{news: make(chan *logv1.JoinResponse, 1)}
	if req.GetUntil() != "" {
		until, err := topic.ParseCursor(req.GetUntil())
		if err != nil {
			return err
		}
		session.until = &until
	}
	defer s.attach(c, topic, sessionKey{group.Name, member.GetGeneration()}, session)()
	return session.serve(ctx, stream)
}

func admit(ctx context.Context, c *coordinator.Coordinator, topic *metadata.Topic, req *logv1.JoinRequest) (*metadata.Topic, error) {
	if err := cmp.Or(metadata.ValidateName("group", req.GetGroup()), metadata.ValidateName("member", req.GetMember())); err != nil {
		return nil, err
	}
	timeout := cmp.Or(req.GetProgressTimeout().AsDuration(), defaultProgressTimeout)
	if timeout < leastProgressTimeout || timeout > mostProgressTimeout {
		return nil, connect.Errorf(connect.CodeInvalidArgument,
			"a progress timeout of %s is out of bounds; choose one from %s to %s", timeout, leastProgressTimeout, mostProgressTimeout)
	}
	member := &replicationv1.GroupMember{Id: req.GetMember(), ProgressTimeout: durationpb.New(timeout)}
	return c.Change(ctx, topic, command(0, &replicationv1.GroupCommand{Group: req.GetGroup(), Change: &replicationv1.GroupCommand_Join{Join: member}}))
}

// Commit raises a group's cursor, if the receipt's member still holds its ranges.
func (s *Service) Commit(ctx context.Context, req *logv1.CommitRequest) (*logv1.CommitResponse, error) {
	receipt, err := cursor.ParseReceipt(req.GetReceipt())
	if err != nil {
		return nil, fault.New(logv1.Reason_REASON_BAD_CURSOR, "%v", err)
	}
	commit := &replicationv1.GroupCommit{Member: receipt.Generation, Offsets: receipt.Offsets}
	err = s.propose(ctx, req, receipt.Topic, &replicationv1.GroupCommand{Change: &replicationv1.GroupCommand_Commit{Commit: commit}})
	if fault.Reason(err) == logv1.Reason_REASON_TOPIC_REPLACED {
		err = fault.New(logv1.Reason_REASON_BAD_CURSOR,
			"the receipt belongs to another topic, or to an earlier topic named %q that was deleted; commit it to the topic that gave it", req.GetTopic())
	}
	return &logv1.CommitResponse{}, err
}

// Release frees ranges for their next members.
func (s *Service) Release(ctx context.Context, req *logv1.ReleaseRequest) (*logv1.ReleaseResponse, error) {
	if len(req.GetAssignments()) > metadata.MaxRanges {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "release at most %d ranges in one call", metadata.MaxRanges)
	}
	release := &logv1.ReleaseRequest{Assignments: req.GetAssignments()}
	return &logv1.ReleaseResponse{}, s.propose(ctx, req, req.GetTopicId(), &replicationv1.GroupCommand{Change: &replicationv1.GroupCommand_Release{Release: release}})
}

// Leave ends a membership.
func (s *Service) Leave(ctx context.Context, req *logv1.LeaveRequest) (*logv1.LeaveResponse, error) {
	if err := metadata.ValidateName("member", req.GetMember()); err != nil {
		return nil, err
	}
	leave := &logv1.LeaveRequest{Member: req.GetMember()}
	if o := req.GetObstacle(); o != nil {
		leave.Obstacle = &logv1.Obstacle{Range: o.GetRange(), Offset: o.GetOffset(), Cause: fmt.Sprintf("%.*s", excerptLength, o.GetCause())}
	}
	return &logv1.LeaveResponse{}, s.propose(ctx, req, req.GetTopicId(), &replicationv1.GroupCommand{Change: &replicationv1.GroupCommand_Leave{Leave: leave}})
}

// groupRequest is a request that names a group.
type groupRequest interface {
	GetTopic() string
	GetGroup() string
}

// propose commits a change that is harmless when repeated, and needs no look at the state first.
func (s *Service) propose(ctx context.Context, req groupRequest, topic uint64, change *replicationv1.GroupCommand) error {
	if err := cmp.Or(metadata.ValidateName("topic", req.GetTopic()), metadata.ValidateName("group", req.GetGroup())); err != nil {
		return err
	}
	change.Group = req.GetGroup()
	_, err := s.Coordinators.Propose(ctx, req.GetTopic(), command(topic, change))
	return err
}
