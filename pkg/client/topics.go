package client

import (
	"context"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

// CreateTopic makes an empty topic. Nil settings are the defaults.
func (c *Client) CreateTopic(ctx context.Context, name string, settings *logv1.TopicSettings) (*logv1.Topic, error) {
	response, err := topicCall(logv1connect.TopicServiceClient.CreateTopic,
		&logv1.CreateTopicRequest{Name: name, Settings: settings}).change(ctx, c)
	return response.GetTopic(), err
}

// ListTopics lists, by name, the topics whose name begins with prefix.
func (c *Client) ListTopics(ctx context.Context, prefix string) ([]*logv1.Topic, error) {
	var topics []*logv1.Topic
	for token := ""; ; {
		page, err := topicCall(logv1connect.TopicServiceClient.ListTopics,
			&logv1.ListTopicsRequest{Prefix: prefix, PageSize: 10_000, PageToken: token}).ask(ctx, c)
		if err != nil {
			return nil, err
		}
		topics = append(topics, page.GetTopics()...)
		if token = page.GetNextPageToken(); token == "" {
			return topics, nil
		}
	}
}

// DescribeTopic gives a topic's settings, ranges and segments.
func (c *Client) DescribeTopic(ctx context.Context, name string) (*logv1.DescribeTopicResponse, error) {
	return topicCall(logv1connect.TopicServiceClient.DescribeTopic, &logv1.DescribeTopicRequest{Name: name}).ask(ctx, c)
}

// DescribeSegment asks each replica of a segment how much it holds.
func (c *Client) DescribeSegment(ctx context.Context, topic string, segment uint64) (*logv1.DescribeSegmentResponse, error) {
	return topicCall(logv1connect.TopicServiceClient.DescribeSegment,
		&logv1.DescribeSegmentRequest{Topic: topic, Segment: segment}).ask(ctx, c)
}

// UpdateTopic changes the settings that are present, and leaves the others.
func (c *Client) UpdateTopic(ctx context.Context, name string, settings *logv1.TopicSettings) (*logv1.Topic, error) {
	response, err := topicCall(logv1connect.TopicServiceClient.UpdateTopic,
		&logv1.UpdateTopicRequest{Name: name, Settings: settings}).change(ctx, c)
	return response.GetTopic(), err
}

// DeleteTopic destroys a topic, its records and its groups.
func (c *Client) DeleteTopic(ctx context.Context, name string) error {
	_, err := topicCall(logv1connect.TopicServiceClient.DeleteTopic, &logv1.DeleteTopicRequest{Name: name}).change(ctx, c)
	return err
}

// SplitRange cuts the range with this id in halves, or the widest one if id is 0.
// It returns the ranges that then take writes.
func (c *Client) SplitRange(ctx context.Context, topic string, id uint64) ([]*logv1.Range, error) {
	response, err := topicCall(logv1connect.TopicServiceClient.SplitRange,
		&logv1.SplitRangeRequest{Topic: topic, Range: id}).change(ctx, c)
	return response.GetRanges(), err
}

// MergeRanges joins the range with this id and its buddy, or the narrowest pair if id is 0.
// It returns the ranges that then take writes.
func (c *Client) MergeRanges(ctx context.Context, topic string, id uint64) ([]*logv1.Range, error) {
	response, err := topicCall(logv1connect.TopicServiceClient.MergeRanges,
		&logv1.MergeRangesRequest{Topic: topic, Range: id}).change(ctx, c)
	return response.GetRanges(), err
}

func topicCall[Request, Response any](
	method func(logv1connect.TopicServiceClient, context.Context, Request) (Response, error), request Request,
) question[Response] {
	return newQuestion(logv1connect.NewTopicServiceClient, method, request)
}
