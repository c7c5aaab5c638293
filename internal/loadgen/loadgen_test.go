package loadgen_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/loadgen"
	"github.com/braid/braid/pkg/braidtest"
	"github.com/braid/braid/pkg/client"
)

func TestRunReadsBackWhatItProducedAndLeavesNoTopic(t *testing.T) {
	c, err := client.New(client.Config{Addrs: braidtest.Start(t, braidtest.Nodes(1)).Addrs()})
	require.NoError(t, err)
	defer c.Close()
	for _, callers := range []int{0, 8} {
		result, err := loadgen.Run(t.Context(), c, loadgen.Config{Records: 200, Duration: time.Hour, ValueBytes: 10, Keys: 7, Callers: callers})
		require.NoError(t, err)
		require.EqualValues(t, 200, result.Produce.Records)
		require.EqualValues(t, 200, result.Consume.Records)
		require.Positive(t, result.P50Millis)
	}
	topics, err := c.ListTopics(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, topics)
}
