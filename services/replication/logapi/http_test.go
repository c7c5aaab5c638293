package logapi_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/braidtest"
)

func TestJSONOverHTTPStoresTextAndRefusesAnOversizedMessage(t *testing.T) {
	addr := braidtest.Start(t, braidtest.Nodes(1)).Addr()
	defer http.DefaultClient.CloseIdleConnections()
	post := func(procedure, body string) string {
		res, err := http.Post("http://"+addr+"/braid.log.v1."+procedure, "application/json", strings.NewReader(body))
		require.NoError(t, err)
		defer res.Body.Close()
		reply, err := io.ReadAll(res.Body)
		require.NoError(t, err)
		return strings.ReplaceAll(string(reply), `": `, `":`) // protojson varies its spaces
	}
	post("TopicService/CreateTopic", `{"name": "orders"}`)
	require.Contains(t, post("LogService/Produce",
		`{"topic": "orders", "records": [{"valueText": "`+strings.Repeat("x", rpc.MaxMessageBytes)+`"}]}`), "resource_exhausted")
	require.JSONEq(t, `{"stored": 1}`, post("LogService/Produce", `{"topic": "orders", "records": [{"keyText": "order-42", "valueText": "paid"}]}`))

	fetched := post("LogService/Fetch", `{"topic": "orders", "cursor": "", "text": true}`)
	require.Contains(t, fetched, `"keyText":"order-42"`)
	require.Equal(t, 1, strings.Count(fetched, `"valueText"`))
}
