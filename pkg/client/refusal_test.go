package client_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/test/sim"
)

func batchOf(span keyspace.Span, records ...client.Record) record.Batch {
	var builder record.Builder
	for i := range records {
		builder.Add(&records[i])
	}
	return builder.Finish(record.Origin{Producer: 1, Sequence: 1, Span: span, Anchor: keyspace.All().Hi, Chained: true})
}

func TestBatchesOfAFaultyClientNeverReachConsumers(t *testing.T) {
	simulate(t, sim.Config{Nodes: 1, Replicas: 1}, func(t *testing.T, r *rig) {
		good := batchOf(keyspace.All(), counted(0))
		flipped := batchOf(keyspace.All(), counted(0))
		flipped[len(flipped)-2] ^= 1
		zeros := client.Record{Value: make([]byte, 6<<20)}

		route, err := logv1connect.NewRouteServiceClient(r.Conn()).Route(r.ctx, &logv1.RouteRequest{Topic: topic})
		require.NoError(t, err)
		stream, err := logv1connect.NewBatchServiceClient(r.Conn()).Append(r.ctx)
		require.NoError(t, err)
		defer stream.Close()
		send := func(batch []byte) *logv1.AppendResponse {
			require.NoError(t, stream.Send(&logv1.AppendRequest{Appends: []*logv1.Append{
				{Id: 1, Topic: topic, TopicId: route.GetTopicId(), Segment: route.GetSegment(), Batch: batch},
			}}))
			response, err := stream.Receive()
			require.NoError(t, err)
			return response
		}
		for cause, batch := range map[string][]byte{
			"cut short":        good[:len(good)-1],
			"checksum":         flipped,
			"outside the span": batchOf(keyspace.Span{Hi: 1}, counted(0)),
			"inflates past":    batchOf(keyspace.All(), zeros, zeros, zeros).Compress(),
		} {
			refusals := send(batch).GetRefusals()
			require.Len(t, refusals, 1, cause)
			require.Equal(t, logv1.Reason_REASON_INVALID_BATCH, refusals[0].GetReason())
			require.Contains(t, refusals[0].GetMessage(), cause)
		}
		require.Len(t, send(good).GetStored(), 1)
		requireCounted(t, r.readAll(), 1)
	})
}
