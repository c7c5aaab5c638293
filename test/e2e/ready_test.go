package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func TestReadyFailsUntilTheClusterIsFormed(t *testing.T) {
	braid := proc.Build(t)
	node := braid.Serve("n1")
	braid = braid.At(node)

	unformed := braid.Run("ready")
	require.Equal(t, 1, unformed.Code)
	require.Contains(t, unformed.Stderr, node.Addr+" is not ready: ")

	braid.Must("cluster", "init", "--replicas", "1")
	node.AwaitReady()
	require.Equal(t, "Ready.\n", braid.Must("ready"))
}
