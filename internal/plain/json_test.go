package plain_test

import (
	"bytes"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func TestMain(m *testing.M) {
	// A default only: -rapid.seed on the command line is parsed later.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestJSONOfAResponseMeansTheSameToProtojson(t *testing.T) {
	data := rapid.OneOf(rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }))
	instant := rapid.Map(rapid.Int64(), func(nanos int64) time.Time { return time.Unix(0, nanos) })
	header := rapid.Custom(func(t *rapid.T) client.Header {
		return client.Header{Name: rapid.String().Draw(t, "name"), Value: data.Draw(t, "value")}
	})
	delivery := rapid.Custom(func(t *rapid.T) client.Delivery {
		return client.Delivery{
			Key: data.Draw(t, "key"), Value: data.Draw(t, "value"),
			Headers: rapid.SliceOfN(header, 0, 3).Draw(t, "headers"), Timestamp: instant.Draw(t, "timestamp"),
			Range: rapid.Uint64().Draw(t, "range"), Offset: rapid.Uint64().Draw(t, "offset"), AppendTime: instant.Draw(t, "appended"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := &logv1.FetchResponse{
			Records: plain.Encode(rapid.SliceOfN(delivery, 0, 3).Draw(t, "deliveries"), rapid.Bool().Draw(t, "text")),
			Cursor:  rapid.String().Draw(t, "cursor"),
		}
		var encoded bytes.Buffer
		require.NoError(t, plain.JSONCodec{Codec: rpc.NewJSONCodec()}.MarshalWrite(t.Context(), &encoded, want))
		got := &logv1.FetchResponse{}
		require.NoError(t, protojson.Unmarshal(encoded.Bytes(), got), "%s", &encoded)
		require.True(t, proto.Equal(want, got), "%s", &encoded)
	})
}
