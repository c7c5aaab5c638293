package logapi_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/test/sim"
)

const topic = "orders"

func simulate(t *testing.T, test func(*testing.T, *sim.Cluster, logv1connect.LogServiceClient)) {
	t.Parallel()
	sim.Run(t, sim.Config{}, func(t *testing.T, c *sim.Cluster) {
		_, err := c.Topics().CreateTopic(t.Context(), &logv1.CreateTopicRequest{Name: topic})
		require.NoError(t, err)
		test(t, c, logv1connect.NewLogServiceClient(c.Conn()))
	})
}

// request holds a record for each value, with the value as its key.
func request(values ...string) *logv1.ProduceRequest {
	req := &logv1.ProduceRequest{Topic: topic}
	for _, value := range values {
		req.Records = append(req.Records, &logv1.Record{KeyText: &value, ValueText: &value})
	}
	return req
}

func produce(t *testing.T, api logv1connect.LogServiceClient, req *logv1.ProduceRequest) {
	t.Helper()
	res, err := api.Produce(t.Context(), req)
	require.NoError(t, err)
	require.Len(t, req.GetRecords(), int(res.GetStored()))
}

func fetch(t *testing.T, api logv1connect.LogServiceClient, req *logv1.FetchRequest) *logv1.FetchResponse {
	t.Helper()
	req.Topic = topic
	res, err := api.Fetch(t.Context(), req)
	require.NoError(t, err)
	return res
}

func values(records []*logv1.Record) (texts []string) {
	for _, r := range records {
		texts = append(texts, r.GetValueText()+string(r.GetValue()))
	}
	return texts
}

func numbers(count int) (texts []string) {
	for n := range count {
		texts = append(texts, fmt.Sprint(n))
	}
	return texts
}

func split(t *testing.T, c *sim.Cluster) {
	_, err := c.Topics().SplitRange(t.Context(), &logv1.SplitRangeRequest{Topic: topic})
	require.NoError(t, err)
}

func TestTextIsGivenOnlyForUTF8(t *testing.T) {
	simulate(t, func(t *testing.T, _ *sim.Cluster, api logv1connect.LogServiceClient) {
		stamp := timestamppb.New(time.Unix(7, 8))
		produce(t, api, &logv1.ProduceRequest{Topic: topic, Records: []*logv1.Record{{
			KeyText: new("café"), Value: []byte("caf\xe9"), Timestamp: stamp,
			Headers: []*logv1.Header{{Name: "a", Value: []byte("text")}, {Name: "a", Value: []byte{0xff}}},
		}, {KeyText: new("café")}}})

		records := fetch(t, api, &logv1.FetchRequest{Text: true}).GetRecords()
		require.Equal(t, "café", records[0].GetKeyText())
		require.Nil(t, records[0].ValueText)
		require.Equal(t, []byte("caf\xe9"), records[0].GetValue())
		require.Equal(t, "text", records[0].GetHeaders()[0].GetValueText())
		require.Equal(t, []byte{0xff}, records[0].GetHeaders()[1].GetValue())
		require.Equal(t, stamp.AsTime(), records[0].GetTimestamp().AsTime())
		require.Equal(t, new(""), records[1].ValueText)
		require.Equal(t, records[1].GetAppendTime().AsTime(), records[1].GetTimestamp().AsTime())
		require.Equal(t, []byte("café"), fetch(t, api, &logv1.FetchRequest{}).GetRecords()[0].GetKey())
	})
}

func TestFetchPagesThroughSplitsWithinItsLimits(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		want := numbers(60)
		for i := 0; i < 60; i += 20 {
			produce(t, api, request(want[i:i+20]...))
			split(t, c)
		}
		var got []string
		for page := fetch(t, api, &logv1.FetchRequest{MaxRecords: 7}); len(page.GetRecords()) > 0; {
			require.Len(t, page.GetRecords(), min(7, 60-len(got)))
			got = append(got, values(page.GetRecords())...)
			page = fetch(t, api, &logv1.FetchRequest{Cursor: page.GetCursor(), From: "end", MaxRecords: 7})
		}
		require.ElementsMatch(t, want, got)
		require.Len(t, fetch(t, api, &logv1.FetchRequest{MaxBytes: 1}).GetRecords(), 1)

		time.Sleep(time.Minute)
		produce(t, api, request("late"))
		require.Equal(t, []string{"late"}, values(fetch(t, api, &logv1.FetchRequest{From: "10s"}).GetRecords()))
	})
}

func TestLongPollEndsWithARecordOrAtItsDeadline(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		began := time.Now()
		empty := fetch(t, api, &logv1.FetchRequest{From: "end", Wait: durationpb.New(3 * time.Second)})
		require.Empty(t, empty.GetRecords())
		require.WithinDuration(t, began.Add(3*time.Second), time.Now(), 100*time.Millisecond)

		var polls sync.WaitGroup
		for range 20 {
			polls.Go(func() {
				res, err := api.Fetch(t.Context(), &logv1.FetchRequest{Topic: topic, Cursor: empty.GetCursor(), Wait: durationpb.New(time.Minute)})
				assert.NoError(t, err)
				assert.Equal(t, []string{"news"}, values(res.GetRecords()))
			})
		}
		time.Sleep(time.Second)
		split(t, c)
		produce(t, api, request("news"))
		polls.Wait()
		require.Less(t, time.Since(began), 5*time.Second)
	})
}

func TestSubscriptionFollowsUntilItsTopicIsDeleted(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		stream, err := api.Subscribe(t.Context(), &logv1.SubscribeRequest{Topic: topic, MaxRecords: 3})
		require.NoError(t, err)
		defer stream.Close()
		receive := func(count int) (got []string) {
			for first := true; first || len(got) < count; first = false {
				res, err := stream.Receive()
				require.NoError(t, err)
				require.NotEmpty(t, res.GetCursor())
				got = append(got, values(res.GetRecords())...)
			}
			return got
		}
		require.Empty(t, receive(0))
		for range 3 {
			produce(t, api, request(numbers(10)...))
			require.ElementsMatch(t, numbers(10), receive(10))
			split(t, c)
		}
		require.Empty(t, receive(0), "an idle subscription has a beat")

		_, err = c.Topics().DeleteTopic(t.Context(), &logv1.DeleteTopicRequest{Name: topic})
		require.NoError(t, err)
		_, err = stream.Receive()
		require.Equal(t, logv1.Reason_REASON_UNKNOWN_TOPIC, fault.Reason(err), "%v", err)
	})
}

func TestRetryThroughAnotherNodeIsStoredOnce(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, _ logv1connect.LogServiceClient) {
		req := request(numbers(20)...)
		req.ProducerId, req.Sequence = "till-7", 1
		first, second := c.Node("n2"), logv1connect.NewLogServiceClient(c.Node("n3").Conn())
		c.Once(sim.Replies(logv1connect.LogServiceProduceProcedure), func(sim.Message) { first.Kill() })
		_, err := logv1connect.NewLogServiceClient(first.Conn()).Produce(t.Context(), req)
		require.Error(t, err)

		split(t, c)
		req.Retry = true
		produce(t, second, req)
		require.ElementsMatch(t, numbers(20), values(fetch(t, second, &logv1.FetchRequest{}).GetRecords()))
	})
}

func TestFailedCallListsTheRecordsThatWereStored(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		split(t, c)
		later := request("0")
		later.ProducerId, later.Sequence = "till-7", 2
		produce(t, api, later)
		end := fetch(t, api, &logv1.FetchRequest{}).GetCursor()

		overtaken := request(numbers(20)...)
		overtaken.ProducerId, overtaken.Sequence = "till-7", 1
		_, err := api.Produce(t.Context(), overtaken)
		require.Equal(t, connect.CodeFailedPrecondition, connect.CodeOf(err))
		detail := fault.Detail(err)
		require.Equal(t, logv1.Reason_REASON_OUT_OF_ORDER, detail.GetReason())
		require.False(t, detail.GetInDoubt())
		var stored []string
		for _, i := range detail.GetStored() {
			stored = append(stored, fmt.Sprint(i))
		}
		require.NotEmpty(t, stored)
		require.Equal(t, stored, values(fetch(t, api, &logv1.FetchRequest{Cursor: end}).GetRecords()))
	})
}

func TestCancelledCallDoesNotFailThoseThatShareItsProducer(t *testing.T) {
	simulate(t, func(t *testing.T, c *sim.Cluster, api logv1connect.LogServiceClient) {
		produce(t, api, request("a"))
		held := c.Hold(sim.Replies(logv1connect.BatchServiceAppendProcedure))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := api.Produce(ctx, request("b"))
		require.Error(t, err)
		time.AfterFunc(time.Second, held.Lift)
		produce(t, api, request("c"))
		require.Equal(t, []string{"a", "b", "c"}, values(fetch(t, api, &logv1.FetchRequest{}).GetRecords()))
	})
}

func TestBadCallsAreRefusedWithTheirCause(t *testing.T) {
	simulate(t, func(t *testing.T, _ *sim.Cluster, api logv1connect.LogServiceClient) {
		good := &logv1.Record{ValueText: new("good")}
		with := func(bad *logv1.Record) *logv1.ProduceRequest {
			return &logv1.ProduceRequest{Topic: topic, Records: []*logv1.Record{good, bad}}
		}
		for cause, req := range map[string]*logv1.ProduceRequest{
			"no records":                          {Topic: topic},
			"without a producer id":               {Topic: topic, Records: []*logv1.Record{good}, Sequence: 1},
			"sequence of at least 1":              {Topic: topic, Records: []*logv1.Record{good}, ProducerId: "p"},
			"the limit is 256":                    {Topic: topic, Records: []*logv1.Record{good}, ProducerId: strings.Repeat("p", 257), Sequence: 1},
			"records[1]: both key and keyText":    with(&logv1.Record{Key: []byte("k"), KeyText: new("k")}),
			"records[1]: record is too large":     with(&logv1.Record{Value: make([]byte, record.MaxRecordBytes+1)}),
			"records[1]: timestamp 3000-01-01T00": with(&logv1.Record{Timestamp: timestamppb.New(time.Date(3000, 1, 1, 0, 0, 0, 0, time.UTC))}),
		} {
			_, err := api.Produce(t.Context(), req)
			require.ErrorContains(t, err, cause)
			require.Equal(t, connect.CodeInvalidArgument, connect.CodeOf(err))
			require.Equal(t, logv1.Reason_REASON_INVALID_BATCH, fault.Reason(err))
		}
		for cause, req := range map[string]*logv1.FetchRequest{
			"garbled":                   {Topic: topic, Cursor: "nonsense"},
			"is not a place in a topic": {Topic: topic, From: "yesterday"},
			"from 0 to 60 seconds":      {Topic: topic, Wait: durationpb.New(time.Hour)},
			"braid topic create":        {Topic: "unknown", Wait: durationpb.New(time.Minute)},
		} {
			_, err := api.Fetch(t.Context(), req)
			require.ErrorContains(t, err, cause)
		}
		require.Empty(t, fetch(t, api, &logv1.FetchRequest{}).GetRecords())
	})
}
