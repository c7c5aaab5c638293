package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

// halfRead makes a topic that has been split, with a group that has read a part of it. It
// returns the lines of all records, and of those that the group has left.
func halfRead(t *testing.T, braid proc.Braid) (all, left []string) {
	braid.Must("topic", "create", "orders", "--retention-age", "24h")
	for part := range 3 {
		var lines strings.Builder
		for i := range 300 {
			fmt.Fprintf(&lines, "k%d:%d-%d\n", i%20, part, i)
		}
		braid.MustPipe(strings.NewReader(lines.String()), "produce", "orders", "--key-separator", ":")
		braid.Must("topic", "split", "orders")
	}
	read := sortedLines(braid.Must("consume", "orders", "--group", "billing", "--max", "400"))
	all = sortedLines(braid.Must("consume", "orders"))
	left = slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(read, line) })
	require.Len(t, left, 500)
	return all, left
}

func requireRestored(t *testing.T, braid proc.Braid, all, left []string) {
	t.Helper()
	require.Equal(t, all, sortedLines(braid.Must("consume", "orders")))
	require.Regexp(t, `orders +billing +0 +500 records`, braid.Must("group", "list"))
	require.Equal(t, left, sortedLines(braid.Must("consume", "orders", "--group", "billing")))
	braid.MustPipe(strings.NewReader("new\n"), "produce", "orders")
	require.Equal(t, "new\n", braid.Must("consume", "orders", "--group", "billing"))
}

func TestAnExportedTopicIsImportedIntoAnotherCluster(t *testing.T) {
	braid := proc.Build(t)
	source, target := braid.At(braid.Dev()), braid.At(braid.Dev())
	all, left := halfRead(t, source)
	file := filepath.Join(t.TempDir(), "orders.braid")
	require.Contains(t, source.Must("topic", "export", "orders", file), "900 records and 1 group")
	require.Contains(t, source.Run("topic", "export", "orders", file).Stderr, "--yes")
	require.Contains(t, braid.Must("topic", "import", "orders", file, "--check"), "whole")

	stream := source.Must("topic", "export", "orders")
	cut := target.Pipe(strings.NewReader(stream[:len(stream)-20]), "topic", "import", "orders")
	require.Equal(t, 1, cut.Code)
	require.Contains(t, cut.Stderr, "nothing was imported: the backup is cut short")

	target.Must("topic", "import", "orders", file)
	requireRestored(t, target, all, left)
}

func TestAColdCopyOfEveryDataDirectoryRestoresTheClusterAtOtherAddresses(t *testing.T) {
	braid := proc.Build(t)
	originals := braid.Cluster(3)
	all, left := halfRead(t, braid.At(originals...))
	for _, node := range slices.Backward(originals) {
		require.Zero(t, node.Stop())
	}

	copies := []*proc.Process{braid.Node("n1")}
	for _, node := range originals[1:] {
		copies = append(copies, braid.Node(node.Name, "--join", copies[0].Addr))
	}
	for i, node := range copies {
		require.NoError(t, os.CopyFS(node.Dir, os.DirFS(originals[i].Dir)))
		require.NoError(t, os.RemoveAll(originals[i].Dir))
		node.Start()
	}
	restored := braid.At(copies...)
	proc.Await(t, "a healthy cluster", func() error {
		if status := restored.Run("cluster", "status"); status.Code != 0 {
			return fmt.Errorf("%v", status)
		}
		return nil
	})
	requireRestored(t, restored, all, left)
}
