package sim

import (
	"context"
	"errors"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/check"
)

// Topics is a client of TopicService, through Conn.
func (c *Cluster) Topics() logv1connect.TopicServiceClient {
	return logv1connect.NewTopicServiceClient(c.Conn())
}

// CreateTopic makes a topic that begins with the given number of ranges.
func (c *Cluster) CreateTopic(name string, ranges uint32) {
	c.t.Helper()
	_, err := c.Topics().CreateTopic(c.t.Context(), &logv1.CreateTopicRequest{Name: name, Settings: &logv1.TopicSettings{MinRanges: &ranges}})
	require.NoError(c.t, err)
}

// Produce writes records through the Go client, and waits until all are acknowledged.
func (c *Cluster) Produce(topic string, records int) {
	c.t.Helper()
	require.NoError(c.t, c.Load.Produce(c.t.Context(), topic, records))
}

// ReadAll reads a topic from its start to its present end.
func (c *Cluster) ReadAll(topic string) []check.Record {
	c.t.Helper()
	records, err := c.Load.ReadAll(c.t.Context(), topic)
	require.NoError(c.t, err)
	return records
}

// Describe describes a topic, waiting for its coordinator if need be.
func (c *Cluster) Describe(topic string) (described *logv1.DescribeTopicResponse) {
	c.t.Helper()
	c.Eventually(topic+" is described", func(ctx context.Context) (err error) {
		described, err = c.Topics().DescribeTopic(ctx, &logv1.DescribeTopicRequest{Name: topic})
		return err
	})
	return described
}

// NodesOf lists the nodes of a segment, the primary first. A wiped one is nil.
func (c *Cluster) NodesOf(segment *logv1.Segment) []*Node {
	var nodes []*Node
	for _, replica := range segment.GetReplicas() {
		nodes = append(nodes, c.Node(replica.GetNode()))
	}
	return nodes
}

// Leader waits until a reachable node leads a vnode, and returns it.
func (c *Cluster) Leader(vnode uint32) (leader *Node) {
	c.t.Helper()
	c.Eventually("the vnode has a leader", func(ctx context.Context) error {
		res, err := replicationv1connect.NewVnodeServiceClient(c.Conn()).DescribeVnode(ctx, &replicationv1.DescribeVnodeRequest{Vnode: vnode})
		if leader = c.Node(res.GetStatus().GetLeader()); err == nil && (leader == nil || !leader.reachable()) {
			return errors.New("it has none")
		}
		return err
	})
	return leader
}

// Coordinator returns the leader of a topic's vnode.
func (c *Cluster) Coordinator(topic string) *Node {
	c.t.Helper()
	return c.Leader(c.Describe(topic).GetVnode())
}

// Status is what `braid cluster status` would show.
func (c *Cluster) Status() *rebalancerv1.GetStatusResponse {
	c.t.Helper()
	status, err := rebalancerv1connect.NewStatusServiceClient(c.Conn()).GetStatus(c.t.Context(), &rebalancerv1.GetStatusRequest{})
	require.NoError(c.t, err)
	return status
}
