package sim_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

const (
	stagedTopic = "orders"
	// longEnough is how long a test watches for what must not happen: several times what any
	// failure takes to be noticed.
	longEnough = 10 * time.Second
)

// stage is a cluster with one open segment that holds a few acknowledged records.
type stage struct {
	*sim.Cluster
	t         *testing.T
	route     *logv1.RouteResponse
	primary   *sim.Node
	followers []*sim.Node
}

// onStage runs a test whose segment rolls only when the test makes it, and whose coordinator is
// the first follower. It ends by verifying everything.
func onStage(t *testing.T, cfg sim.Config, test func(*testing.T, *stage)) {
	t.Helper()
	cfg.SegmentBytes = 1 << 30
	sim.Run(t, cfg, func(t *testing.T, c *sim.Cluster) {
		s := &stage{Cluster: c, t: t}
		c.CreateTopic(stagedTopic, 1)
		s.open()
		if len(s.followers) > 0 {
			s.coordinateFrom(s.followers[0])
		}
		s.write(3)
		test(t, s)
		c.Verify()
	})
}

// open has the stage follow the segment that takes writes now.
func (s *stage) open() {
	s.t.Helper()
	s.Eventually("a segment is open", func(ctx context.Context) (err error) {
		s.route, err = logv1connect.NewRouteServiceClient(s.Conn()).Route(ctx, &logv1.RouteRequest{Topic: stagedTopic})
		return err
	})
	nodes := s.NodesOf(s.segment())
	s.primary, s.followers = nodes[0], nodes[1:]
}

func (s *stage) coordinateFrom(n *sim.Node) {
	s.t.Helper()
	vnode := s.Describe(stagedTopic).GetVnode()
	s.Eventually("the leadership has moved", func(ctx context.Context) error {
		topology, _ := n.Process().Directory().Ring()
		_, err := replicationv1connect.NewPeerVnodeServiceClient(n.Conn()).TransferLeadership(ctx,
			&replicationv1.TransferLeadershipRequest{Vnode: vnode, Node: n.ID(), Epoch: topology.Proto().GetEpoch()})
		return err
	})
}

// send gives the segment's primary one record, and delivers nil if that acknowledges it.
func (s *stage) send() <-chan error {
	answer, primary, route := make(chan error, 1), s.primary.Conn(), s.route
	go func() {
		ctx, cancel := context.WithTimeout(s.t.Context(), 3*longEnough)
		defer cancel()
		answer <- s.Load.AppendOnce(ctx, primary, stagedTopic, route)
	}()
	return answer
}

func (s *stage) write(records int) {
	s.t.Helper()
	for range records {
		require.NoError(s.t, <-s.send())
	}
}

// segment describes the stage's segment.
func (s *stage) segment() *logv1.Segment {
	s.t.Helper()
	for _, segment := range s.Describe(stagedTopic).GetSegments() {
		if segment.GetNumber() == s.route.GetSegment() {
			return segment
		}
	}
	require.FailNow(s.t, "the segment is gone")
	return nil
}

func (s *stage) sealed() bool {
	return s.segment().GetState() == logv1.SegmentState_SEGMENT_STATE_SEALED
}

// awaitSeal returns the end at which the segment gets sealed.
func (s *stage) awaitSeal() uint64 {
	s.t.Helper()
	s.Eventually("the segment is sealed", func(context.Context) error {
		if !s.sealed() {
			return fmt.Errorf("it is %s", s.segment().GetState())
		}
		return nil
	})
	return s.segment().GetEnd()
}

func (s *stage) ref() *replicationv1.SegmentRef {
	return &replicationv1.SegmentRef{TopicId: s.route.GetTopicId(), Number: s.route.GetSegment()}
}

// awaitCopy waits until a node has synced the segment up to exactly end.
func (s *stage) awaitCopy(n *sim.Node, end uint64) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("the copy on %s ends at %d", n, end), func(ctx context.Context) error {
		res, err := replicationv1connect.NewPeerCopyServiceClient(n.Conn()).Stat(ctx, &replicationv1.StatRequest{Segment: s.ref()})
		if err == nil && res.GetCopy().GetEnd() != end {
			err = fmt.Errorf("it is %v", res.GetCopy())
		}
		return err
	})
}

// holdShipments keeps the primary's batches from followers, or with none named from all.
func (s *stage) holdShipments(followers ...*sim.Node) *sim.Rule {
	return s.Hold(sim.Requests(replicationv1connect.PeerFollowerServiceReplicateProcedure, followers...))
}

// damageFirstRecord flips a bit of the first record in each file under dir that holds one, and
// reports how many files do.
func damageFirstRecord(t *testing.T, n *sim.Node, dir string) (damaged int) {
	t.Helper()
	for _, file := range n.Disk.Files(dir) {
		require.NoError(t, n.Disk.Edit(file, func(data []byte) {
			if at := bytes.Index(data, []byte("once")); at >= 0 {
				data[at] ^= 1
				damaged++
			}
		}))
	}
	return damaged
}
