package follower_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace/noop"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/follower"
	"github.com/braid/braid/services/replication/store"
)

func TestAReceiptReachesTheNewStreamWhenTheOldOneBroughtTheBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := store.Open(store.Config{FS: vfs.NewMem(), Dir: "store", Fresh: true})
		require.NoError(t, err)
		defer s.Close()
		server := connect.NewServer()
		replicationv1connect.RegisterPeerFollowerServiceHandler(server, follower.New(s, noop.Tracer{}))
		client := replicationv1connect.NewPeerFollowerServiceClient(connect.NewClient(connectinprocess.New(server)))

		ref := &replicationv1.SegmentRef{TopicId: 7, Number: 1}
		ship := func(batches []byte) *atomic.Uint64 {
			stream, err := client.Replicate(t.Context())
			require.NoError(t, err)
			t.Cleanup(func() { stream.Close() })
			require.NoError(t, stream.Send(&replicationv1.ReplicateRequest{Shipments: []*replicationv1.Shipment{
				{Segment: ref, Assignment: &replicationv1.Assignment{Segment: ref, Topic: "orders"}, Batches: batches},
			}}))
			var synced atomic.Uint64
			go func() {
				for res, err := stream.Receive(); err == nil; res, err = stream.Receive() {
					synced.Store(res.GetReceipts()[0].GetSynced())
				}
			}()
			synctest.Wait()
			return &synced
		}
		var builder record.Builder
		builder.Add(&record.Record{Value: []byte("paid")})
		batch := builder.Finish(record.Origin{Producer: 1, Sequence: 1, Span: keyspace.All()})
		batch.Stamp(0, 1)

		current := ship(nil)
		ship(batch) // the primary has given this stream up, and its message is late
		require.EqualValues(t, 1, current.Load())
	})
}
