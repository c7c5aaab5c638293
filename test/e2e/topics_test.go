package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func TestTheCommandLineWorksThroughOneForwardedPort(t *testing.T) {
	braid := proc.Build(t)
	// Nothing listens where the nodes tell clients to go.
	braid = braid.At(braid.Cluster(3, "--client-advertise", proc.FreeAddr(t))[1])
	var input strings.Builder
	for n := range 200 {
		fmt.Fprintf(&input, "key-%d,\xff%d\r\n", n, n)
	}
	for _, topic := range []string{"orders", "copy"} {
		braid.Must("topic", "create", topic, "--ranges", "8")
	}
	require.Contains(t, braid.MustPipe(strings.NewReader(input.String()), "produce", "orders", "--key-separator", ","), "200 records")
	braid.MustPipe(strings.NewReader(braid.Must("consume", "orders", "--format", "json")), "produce", "copy", "--format", "json", "--compress")

	first := braid.Run("consume", "copy", "--key-separator", ",", "--max", "50", "--print-cursor")
	rest := braid.Must("consume", "copy", "--key-separator", ",", "--cursor", strings.TrimSpace(first.Stderr))
	require.Equal(t, 50, strings.Count(first.Stdout, "\n"))
	require.ElementsMatch(t, strings.Split(input.String(), "\n"), strings.Split(first.Stdout+rest, "\n"))
}

func TestTopicUpdateChangesOnlyWhatItNamesAndAsksBeforeKeepingLess(t *testing.T) {
	braid := proc.Build(t)
	braid = braid.At(braid.Dev("--nodes", "1"))
	braid.Must("topic", "create", "clicks", "--retention-age", "7d", "--replicas", "1")

	shorter := braid.Run("topic", "update", "clicks", "--retention-age", "1d")
	require.Equal(t, 2, shorter.Code)
	require.Contains(t, shorter.Stderr, "--yes")
	braid.Must("topic", "update", "clicks", "--retention-age", "30d", "--spread-by", "zone")
	braid.Must("topic", "update", "clicks", "--retention-bytes", "5GB", "--yes")
	braid.Must("topic", "split", "clicks")

	described := braid.Must("topic", "describe", "clicks")
	for _, want := range []string{"30d, 5.0 GB", "--replicas 1 --spread-by zone", "2 (from 1 to 64)"} {
		require.Contains(t, described, want)
	}
	braid.Must("topic", "merge", "clicks")
	require.Regexp(t, `clicks +1 `, braid.Must("topic", "list"))
	require.Equal(t, 2, braid.Run("topic", "delete", "clicks").Code)
	braid.Must("topic", "delete", "clicks", "--yes")
	require.NotContains(t, braid.Must("topic", "list"), "clicks")
}
