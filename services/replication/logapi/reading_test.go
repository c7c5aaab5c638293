package logapi_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

func count(c *sim.Cluster, match sim.Match) *sim.Rule {
	return c.Intercept(match, func(context.Context, sim.Message) error { return nil })
}

func TestPagesOfABacklogShareOneReadAndIncludeLaterRecords(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		want := numbers(100)
		produce(t, api, request(want[:95]...))
		reads := count(c, sim.Replies(logv1connect.BatchServiceReadProcedure))
		page := &logv1.FetchResponse{}
		for chunk := range slices.Chunk(want[:90], 10) {
			page = fetch(t, api, &logv1.FetchRequest{Cursor: page.GetCursor(), MaxRecords: 10})
			require.Equal(t, chunk, values(page.GetRecords()))
		}
		require.Equal(t, 1, reads.Hits())

		produce(t, api, request(want[95:]...))
		for range 2 { // a cursor may be used again
			require.Equal(t, want[90:], values(fetch(t, api, &logv1.FetchRequest{Cursor: page.GetCursor()}).GetRecords()))
		}
	})
}

func TestCursorInABacklogServesOnlyItsOwnTopicWhileThatExists(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		c.CreateTopic("other", 1)
		produce(t, api, request(numbers(10)...))
		cursor := fetch(t, api, &logv1.FetchRequest{MaxRecords: 1}).GetCursor()
		refused := func(name string) {
			_, err := api.Fetch(t.Context(), &logv1.FetchRequest{Topic: name, Cursor: cursor})
			require.Equal(t, logv1.Reason_REASON_BAD_CURSOR, fault.Reason(err), "%v", err)
		}
		refused("other")
		_, err := c.Topics().DeleteTopic(t.Context(), &logv1.DeleteTopicRequest{Name: topic})
		require.NoError(t, err)
		c.CreateTopic(topic, 1)
		refused(topic)
	})
}

func TestNodeReadsItsOwnCopyUnlessThatIsBehind(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		produce(t, api, request("a"))
		replicas := c.NodesOf(c.Describe(topic).GetSegments()[0])
		throughFollower := logv1connect.NewLogServiceClient(replicas[1].Conn())
		fetch(t, throughFollower, &logv1.FetchRequest{}) // from which on a follower is told of each commit
		time.Sleep(time.Second)
		fromPrimary := count(c, sim.Requests(logv1connect.BatchServiceReadProcedure, replicas[0]))
		require.Equal(t, []string{"a"}, values(fetch(t, throughFollower, &logv1.FetchRequest{}).GetRecords()))
		require.Zero(t, fromPrimary.Hits())

		defer c.Hold(sim.Requests(replicationv1connect.PeerFollowerServiceReplicateProcedure, replicas[1])).Lift()
		produce(t, api, request("b"))
		require.Equal(t, []string{"a", "b"}, values(fetch(t, throughFollower, &logv1.FetchRequest{}).GetRecords()))
	})
}

// subscribers each demand the records in want, in responses of at most limit(i) records.
func subscribers(t *testing.T, api logv1connect.LogServiceClient, n int, want []string, limit func(i int) int) *sync.WaitGroup {
	var all sync.WaitGroup
	for i := range n {
		stream, err := api.Subscribe(t.Context(), &logv1.SubscribeRequest{Topic: topic, MaxRecords: uint32(limit(i)), Text: i%2 == 0})
		require.NoError(t, err)
		all.Go(func() {
			defer stream.Close()
			var got []string
			for len(got) < len(want) {
				res, err := stream.Receive()
				if !assert.NoError(t, err) {
					return
				}
				assert.LessOrEqual(t, len(res.GetRecords()), limit(i))
				got = append(got, values(res.GetRecords())...)
			}
			assert.ElementsMatch(t, want, got)
		})
	}
	time.Sleep(time.Second)
	return &all
}

func TestSubscribersAtTheEndCostTheReplicasOneRead(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		want := numbers(50)
		produce(t, api, request(want[:10]...))
		all := subscribers(t, api, 20, want, func(int) int { return 1000 })
		reads := count(c, sim.Requests(logv1connect.BatchServiceReadProcedure))
		for chunk := range slices.Chunk(want[10:], 10) {
			produce(t, api, request(chunk...))
		}
		all.Wait()
		require.Zero(t, reads.Hits(), "the tail's read was open already")
	})
}

func TestSubscribersOfAnyPageSizeGetEachRecordOnceThroughSplits(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		want := numbers(120)
		all := subscribers(t, api, 6, want, func(i int) int { return 1 + i*i })
		for i, chunk := range slices.Collect(slices.Chunk(want, 10)) {
			if produce(t, api, request(chunk...)); i%4 == 1 {
				split(t, c)
			}
		}
		all.Wait()
	})
}

func TestAMemberThatCommitsEachResponseIsNotLeftWithSmallOnes(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		const window, backlog = 40, 800
		stream, err := api.Consume(t.Context(), &logv1.ConsumeRequest{Topic: topic, Group: "billing", MaxUncommitted: window})
		require.NoError(t, err)
		defer stream.Close()
		for range window { // these fill the window one by one
			produce(t, api, request("early"))
			time.Sleep(10 * time.Millisecond)
		}
		produce(t, api, request(numbers(backlog)...))

		commits := 0
		for left := window + backlog; left > 0; {
			res, err := stream.Receive()
			require.NoError(t, err)
			if records := res.GetRecords(); len(records) > 0 {
				time.Sleep(time.Millisecond)
				_, err := logv1connect.NewGroupServiceClient(c.Conn()).Commit(t.Context(),
					&logv1.CommitRequest{Topic: topic, Group: "billing", Receipt: records[len(records)-1].GetReceipt()})
				require.NoError(t, err)
				left, commits = left-len(records), commits+1
			}
		}
		require.Less(t, commits, backlog/2)
	})
}
