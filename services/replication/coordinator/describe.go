package coordinator

import (
	"cmp"
	"context"
	"slices"

	"connectrpc.com/connect/v2"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
)

const describedSegments = 10_000

// DescribeTopic gives a topic in full.
func (s *Service) DescribeTopic(ctx context.Context, req *logv1.DescribeTopicRequest) (*logv1.DescribeTopicResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetName(), 0)
	if err != nil {
		return nil, err
	}
	res := &logv1.DescribeTopicResponse{Topic: topic.Info, Vnode: c.group.ID(), Ranges: metadata.Infos(topic.Ranges), NodeNames: map[string]string{}}
	cluster, survey := s.cluster(), c.survey(ctx, topic)
	for segment := range topic.Segments() {
		segment = survey.live(topic, segment)
		res.Segments = append(res.Segments, segment)
		res.Records, res.Bytes = res.Records+segment.GetEnd()-segment.GetBase(), res.Bytes+segment.GetBytes()
		for _, replica := range segment.GetReplicas() {
			res.NodeNames[replica.GetNode()] = cluster.node(replica.GetNode()).name
		}
	}
	slices.SortFunc(res.Segments, func(a, b *logv1.Segment) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
	res.Segments = res.Segments[max(0, len(res.Segments)-describedSegments):]
	return res, nil
}

// DescribeSegment asks a segment's replicas what they hold.
func (s *Service) DescribeSegment(ctx context.Context, req *logv1.DescribeSegmentRequest) (*logv1.DescribeSegmentResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetTopic(), 0)
	if err != nil {
		return nil, err
	}
	segment := topic.Segment(req.GetSegment())
	if segment == nil {
		return nil, connect.Errorf(connect.CodeNotFound, "topic %q has no segment %d; see `braid topic describe %s`", topic.Name(), req.GetSegment(), topic.Name())
	}
	segment = c.survey(ctx, topic).live(topic, segment)
	copies := c.stat(ctx, topic, segment)
	res := &logv1.DescribeSegmentResponse{Segment: segment, Commit: segment.GetEnd()}
	for _, node := range metadata.Nodes(segment) {
		res.Copies = append(res.Copies, copies[node])
	}
	return res, nil
}

// stat has an entry for every replica, with an error if it gave no answer.
func (c *Coordinator) stat(ctx context.Context, topic *metadata.Topic, segment *logv1.Segment) map[string]*logv1.Copy {
	ctx, cancel := context.WithTimeout(ctx, primaryTimeout)
	defer cancel()
	replies, stop := askAll(ctx, segment.GetReplicas(), func(ctx context.Context, replica *logv1.Replica) (*replicationv1.StatResponse, error) {
		return c.copiesOn(replica.GetNode()).Stat(ctx, &replicationv1.StatRequest{Segment: ref(topic, segment)})
	})
	defer stop()
	copies := map[string]*logv1.Copy{}
	for range segment.GetReplicas() {
		reply := <-replies
		if copies[reply.node] = reply.value.GetCopy(); reply.err != nil {
			copies[reply.node] = &logv1.Copy{Node: reply.node, Error: reply.err.Error()}
		}
	}
	return copies
}
