package sim_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

// filled is a topic of several segments and closed ranges, which the checker does not follow.
type filled struct {
	*sim.Cluster
	t         *testing.T
	described *logv1.DescribeTopicResponse
	// down has copies, and misses whatever the test does next.
	down *sim.Node
}

func withFilledTopic(t *testing.T, test func(*testing.T, *filled)) {
	t.Helper()
	sim.Run(t, sim.Config{}, func(t *testing.T, c *sim.Cluster) {
		c.CreateTopic(stagedTopic, 1)
		producer := c.Load.Client.Producer(stagedTopic, client.ProducerConfig{})
		for i := range 120 {
			require.NoError(t, producer.Produce(t.Context(), client.Record{Key: fmt.Append(nil, i), Value: make([]byte, 4<<10)}))
			if i == 20 || i == 40 {
				_, err := c.Load.Client.SplitRange(t.Context(), stagedTopic, 0)
				require.NoError(t, err)
			}
		}
		f := &filled{Cluster: c, t: t, described: c.Describe(stagedTopic), down: c.Node("n2")}
		require.NotEmpty(t, f.files(f.down))
		f.down.Crash()
		test(t, f)
	})
}

func (f *filled) files(n *sim.Node) []string {
	return n.Disk.Files(fmt.Sprintf("%016x-", f.described.GetTopic().GetId()))
}

func (f *filled) awaitFreed(nodes ...*sim.Node) {
	f.t.Helper()
	f.Eventually("the disks are freed", func(context.Context) error {
		for _, n := range nodes {
			if files := f.files(n); len(files) > 0 {
				return fmt.Errorf("%s has %v", n, files)
			}
		}
		return nil
	})
}

// awaitForgotten brings back the node that was down, and waits until nothing is left of any segment.
func (f *filled) awaitForgotten() {
	f.t.Helper()
	f.awaitFreed(f.Others(f.down)...)
	for _, n := range f.Others(f.down) { // what the node has to delete must outlive them too
		n.Crash()
	}
	f.Converge()
	f.awaitFreed(f.down)
	f.Eventually("the vnode has forgotten the segments", func(ctx context.Context) error {
		report, err := replicationv1connect.NewPeerCoordinatorServiceClient(f.Conn()).ReportVnode(ctx, &replicationv1.ReportVnodeRequest{Vnode: f.described.GetVnode()})
		left := report.GetSegments()
		for _, load := range report.GetNodes() {
			left += load.GetRemovals()
		}
		if err == nil && left > 0 {
			err = fmt.Errorf("it reports %v", report)
		}
		return err
	})
}

func TestDeletingATopicFreesEveryDiskAndItsMetadata(t *testing.T) {
	withFilledTopic(t, func(t *testing.T, f *filled) {
		f.Leader(f.described.GetVnode())
		require.NoError(t, f.Load.Client.DeleteTopic(t.Context(), stagedTopic))
		f.awaitForgotten()
	})
}

func TestRetentionByAgeFreesEveryDiskAndForgetsSegmentsAndRanges(t *testing.T) {
	withFilledTopic(t, func(t *testing.T, f *filled) {
		f.update(&logv1.TopicSettings{RetentionAge: durationpb.New(5 * time.Second)})
		f.awaitForgotten()
		for _, r := range f.Describe(stagedTopic).GetRanges() {
			require.False(t, r.GetClosed(), "range %d is remembered", r.GetId())
		}
	})
}

func TestRetentionBySizeKeepsAtLeastThatMuchAndFreesTheRest(t *testing.T) {
	withFilledTopic(t, func(t *testing.T, f *filled) {
		const kept = 200 << 10
		f.update(&logv1.TopicSettings{RetentionBytes: proto.Uint64(kept)})
		f.Converge()
		f.Eventually("the oldest segments are off every disk", func(context.Context) error {
			for _, n := range f.Nodes() {
				for _, oldest := range f.described.GetSegments()[:2] {
					if name := fmt.Sprintf("%016x-%d", f.described.GetTopic().GetId(), oldest.GetNumber()); holdsSegment(f.files(n), name) {
						return fmt.Errorf("%s has %s", n, name)
					}
				}
			}
			return nil
		})
		require.GreaterOrEqual(t, f.Describe(stagedTopic).GetBytes(), uint64(kept))
	})
}

func holdsSegment(files []string, name string) bool {
	return slices.ContainsFunc(files, func(file string) bool { return strings.HasSuffix(strings.TrimSuffix(file, ".index"), name) })
}

func (f *filled) update(settings *logv1.TopicSettings) {
	f.t.Helper()
	f.Eventually("the topic is updated", func(ctx context.Context) error {
		_, err := f.Topics().UpdateTopic(ctx, &logv1.UpdateTopicRequest{Name: stagedTopic, Settings: settings})
		return err
	})
}
