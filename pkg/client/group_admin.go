package client

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const listsAtOnce = 32

// Commit durably commits a [Member.Receipt], from any goroutine or process. It fails with
// REASON_STALE_GENERATION if the membership has ended; the records are then delivered again.
func (c *Client) Commit(ctx context.Context, topic, group, receipt string) error {
	_, err := groupCall(logv1connect.GroupServiceClient.Commit, &logv1.CommitRequest{Topic: topic, Group: group, Receipt: receipt}).ask(ctx, c)
	return err
}

// ListGroups lists a topic's groups by name.
func (c *Client) ListGroups(ctx context.Context, topic string) ([]*logv1.Group, error) {
	response, err := groupCall(logv1connect.GroupServiceClient.ListGroups, &logv1.ListGroupsRequest{Topic: topic}).ask(ctx, c)
	return response.GetGroups(), err
}

// ListAllGroups lists the groups of every topic, by topic and name.
func (c *Client) ListAllGroups(ctx context.Context) ([]*logv1.Group, error) {
	topics, err := c.ListTopics(ctx, "")
	if err != nil {
		return nil, err
	}
	lists := make([][]*logv1.Group, len(topics))
	listing, ctx := errgroup.WithContext(ctx)
	listing.SetLimit(listsAtOnce)
	for i, topic := range topics {
		listing.Go(func() (err error) {
			if lists[i], err = c.ListGroups(ctx, topic.GetName()); Reason(err) == logv1.Reason_REASON_UNKNOWN_TOPIC {
				return nil // deleted since
			}
			return err
		})
	}
	err = listing.Wait()
	return slices.Concat(lists...), err
}

// DescribeGroup gives a group's members, its lag, and the record that it is stuck on.
func (c *Client) DescribeGroup(ctx context.Context, topic, group string) (*logv1.DescribeGroupResponse, error) {
	return groupCall(logv1connect.GroupServiceClient.DescribeGroup, &logv1.DescribeGroupRequest{Topic: topic, Group: group}).ask(ctx, c)
}

// ResetGroup moves a group's cursor, creating the group if need be, and fences its members.
func (c *Client) ResetGroup(ctx context.Context, topic, group string, to Position) (*logv1.ResetGroupResponse, error) {
	return groupCall(logv1connect.GroupServiceClient.ResetGroup, resetRequest(topic, group, to)).change(ctx, c)
}

// PreviewReset answers as ResetGroup would, and changes nothing.
func (c *Client) PreviewReset(ctx context.Context, topic, group string, to Position) (*logv1.ResetGroupResponse, error) {
	request := resetRequest(topic, group, to)
	request.DryRun = true
	return groupCall(logv1connect.GroupServiceClient.ResetGroup, request).ask(ctx, c)
}

func resetRequest(topic, group string, to Position) *logv1.ResetGroupRequest {
	request := &logv1.ResetGroupRequest{Topic: topic, Group: group, Point: &logv1.ResetGroupRequest_Start{Start: true}}
	switch {
	case to.cursor != "":
		request.Point = &logv1.ResetGroupRequest_Cursor{Cursor: to.cursor}
	case to.end:
		request.Point = &logv1.ResetGroupRequest_End{End: true}
	case !to.time.IsZero():
		request.Point = &logv1.ResetGroupRequest_Time{Time: timestamppb.New(to.time)}
	}
	return request
}

// SkipRecord commits a record that DescribeGroup shows as waiting, without its being handled.
// If the group has passed it by now, nothing changes.
func (c *Client) SkipRecord(ctx context.Context, topic, group string, record *logv1.Waiting) error {
	_, err := groupCall(logv1connect.GroupServiceClient.SkipRecord,
		&logv1.SkipRecordRequest{Topic: topic, Group: group, Range: record.GetRange(), Offset: record.GetOffset()}).ask(ctx, c)
	return err
}

// DeleteGroup forgets a group that has no members.
func (c *Client) DeleteGroup(ctx context.Context, topic, group string) error {
	_, err := groupCall(logv1connect.GroupServiceClient.DeleteGroup, &logv1.DeleteGroupRequest{Topic: topic, Group: group}).change(ctx, c)
	return err
}

func groupCall[Request, Response any](
	method func(logv1connect.GroupServiceClient, context.Context, Request) (Response, error), request Request,
) question[Response] {
	return newQuestion(logv1connect.NewGroupServiceClient, method, request)
}
