package groups

import (
	"context"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/coordinator"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/router"
)

// ResetGroup moves a group's cursor and fences its members, in one entry of the log.
func (s *Service) ResetGroup(ctx context.Context, req *logv1.ResetGroupRequest) (*logv1.ResetGroupResponse, error) {
	if err := metadata.ValidateName("group", req.GetGroup()); err != nil {
		return nil, err
	}
	c, topic, end, err := s.enterWithEnd(ctx, req.GetTopic())
	if err != nil {
		return nil, err
	}
	target, err := resolve(ctx, c, topic, end, req)
	if err != nil {
		return nil, err
	}
	before, _ := topic.Group(req.GetGroup()) // nil if the reset creates it
	after := &metadata.Group{Name: req.GetGroup(), Committed: target.Marks}
	if !req.GetDryRun() {
		changed, err := changeOnce(ctx, c, topic, &replicationv1.GroupCommand{
			Group: req.GetGroup(), Change: &replicationv1.GroupCommand_ResetTo{ResetTo: target.Marks.Encode()},
		})
		if err != nil {
			return nil, err
		}
		if after, err = changed.Group(req.GetGroup()); err != nil {
			return nil, err
		}
		before = replaced(before, after)
	}
	res := &logv1.ResetGroupResponse{Group: summary(topic, after, end)}
	if before != nil {
		res.Former = summary(topic, before, end)
	}
	return res, nil
}

// replaced is the group that a reset found. Members may have committed since it was seen.
func replaced(seen, after *metadata.Group) *metadata.Group {
	if after.Former == nil {
		return nil
	}
	found := &metadata.Group{Name: after.Name, Committed: *after.Former}
	if seen != nil {
		found.Members = seen.Members
	}
	return found
}

// resolve makes the cursor that a reset names.
func resolve(ctx context.Context, c *coordinator.Coordinator, topic *metadata.Topic, end cursor.Cursor, req *logv1.ResetGroupRequest) (cursor.Cursor, error) {
	switch {
	case req.GetStart():
		return topic.Start(), nil
	case req.GetEnd():
		return end, nil
	case req.GetTime() != nil:
		return c.At(ctx, topic, req.GetTime().AsTime())
	case req.GetCursor() == "":
		return cursor.Cursor{}, connect.NewError(connect.CodeInvalidArgument, "the reset names no point; give start, end, time or cursor")
	}
	target, err := topic.ParseCursor(req.GetCursor())
	if err != nil {
		return target, err
	}
	if !end.Marks.Reaches(target.Marks) {
		return target, metadata.BeyondEnd(topic.Name())
	}
	_, err = topic.Frontier(target)
	return target, err
}

// SkipRecord passes one record, provided that it exists and that the group is waiting at it.
func (s *Service) SkipRecord(ctx context.Context, req *logv1.SkipRecordRequest) (*logv1.SkipRecordResponse, error) {
	_, topic, end, err := s.enterWithEnd(ctx, req.GetTopic())
	if err != nil {
		return nil, err
	}
	skip := &replicationv1.Skip{Range: req.GetRange(), Offset: req.GetOffset()}
	if !slices.ContainsFunc(topic.Ranges, func(r metadata.Range) bool {
		return r.GetId() == skip.GetRange() && skip.GetOffset() < end.Offset(r.Range)
	}) {
		return nil, metadata.NotNext(topic.Name(), req.GetGroup(), skip)
	}
	return &logv1.SkipRecordResponse{}, s.propose(ctx, req, topic.ID(), &replicationv1.GroupCommand{Change: &replicationv1.GroupCommand_Skip{Skip: skip}})
}

// DeleteGroup forgets a group.
func (s *Service) DeleteGroup(ctx context.Context, req *logv1.DeleteGroupRequest) (*logv1.DeleteGroupResponse, error) {
	if err := metadata.ValidateName("group", req.GetGroup()); err != nil {
		return nil, err
	}
	c, topic, err := s.enter(ctx, req.GetTopic(), 0)
	if err == nil {
		_, err = changeOnce(ctx, c, topic, &replicationv1.GroupCommand{Group: req.GetGroup(), Change: &replicationv1.GroupCommand_Delete{Delete: true}})
	}
	return &logv1.DeleteGroupResponse{}, err
}

// changeOnce commits a change once, however often the call is retried.
func changeOnce(ctx context.Context, c *coordinator.Coordinator, topic *metadata.Topic, change *replicationv1.GroupCommand) (*metadata.Topic, error) {
	cmd := command(0, change)
	cmd.Request = router.RequestID(ctx)
	return c.Change(ctx, topic, cmd)
}
