package e2e

import (
	"bufio"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func TestARollingRestartShowsClientsNoError(t *testing.T) {
	braid := proc.Build(t)
	nodes := braid.Cluster(3)
	braid = braid.At(nodes...)
	braid.Must("topic", "create", "orders")

	var produceErrors, consumeErrors strings.Builder
	produce, consume := braid.Command("produce", "orders"), braid.Command("consume", "orders", "--follow")
	produce.Stderr, consume.Stderr = &produceErrors, &consumeErrors
	in, err := produce.StdinPipe()
	require.NoError(t, err)
	out, err := consume.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, produce.Start())
	require.NoError(t, consume.Start())

	// One record is on its way at all times, and must be the next to arrive.
	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		lines := bufio.NewScanner(out)
		for i := 0; ; i++ {
			fmt.Fprintln(in, i)
			if !lines.Scan() || lines.Text() != strconv.Itoa(i) {
				stopped <- fmt.Errorf("record %d arrived as %q", i, lines.Text())
				return
			}
			select {
			case <-stop:
				stopped <- nil
				return
			default:
			}
		}
	}()
	for _, node := range nodes {
		require.Zero(t, node.Stop())
		node.Start().AwaitReady()
	}
	close(stop)
	relayed := <-stopped

	require.NoError(t, in.Close())
	require.NoError(t, produce.Wait(), &produceErrors)
	require.NoError(t, consume.Process.Kill())
	require.ErrorContains(t, consume.Wait(), "killed", &consumeErrors)
	require.NoError(t, relayed)
	for _, node := range nodes {
		require.NotContains(t, node.Log(), "could not hand everything over")
	}
}
