package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func TestARemovedNodeSaysSoAtOnceAndAtEachStart(t *testing.T) {
	const warning = "this node has been removed"
	braid := proc.Build(t)
	first := braid.Cluster(1)[0]
	second := braid.Serve("n2", "--join", first.Addr).AwaitReady()
	braid = braid.At(first)
	proc.Await(t, "n1 to list n2", func() error {
		if status := braid.Run("cluster", "status").Stdout; !strings.Contains(status, "\nn2 ") {
			return errors.New(status)
		}
		return nil
	})

	require.Equal(t, "n1\nn2\n:4\n", braid.Must("__complete", "cluster", "drain", "n"), "what a shell offers")
	braid.Must("cluster", "drain", "n2")
	braid.Must("cluster", "remove", "n2")
	second.AwaitLog(warning).Restart().AwaitLive()
	require.Equal(t, 2, strings.Count(second.Log(), warning))
	require.NotContains(t, first.Log(), warning)
}
