package braidtest_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/braidtest"
)

func TestAClusterTakesRecordsAsSoonAsItHasStarted(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		cluster := braidtest.Start(t, braidtest.Nodes(nodes))
		require.Len(t, cluster.Addrs(), nodes)
		for _, call := range [][2]string{
			{"TopicService/CreateTopic", `{"name": "orders"}`},
			{"LogService/Produce", `{"topic": "orders", "records": [{"valueText": "paid"}]}`},
		} {
			reply, err := http.Post("http://"+cluster.Addr()+"/braid.log.v1."+call[0], "application/json", strings.NewReader(call[1]))
			require.NoError(t, err)
			require.NoError(t, reply.Body.Close())
			require.Equal(t, http.StatusOK, reply.StatusCode, call[0])
		}
	}
}
