package e2e

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

func TestAnOperatorInspectsSkipsResetsAndDeletesAGroup(t *testing.T) {
	braid := proc.Build(t)
	braid = braid.At(braid.Dev())
	braid.Must("topic", "create", "orders")
	braid.MustPipe(strings.NewReader("a\nb\n\x1b[2Jpoison\nd\n"), "produce", "orders")
	consume := []string{"consume", "orders", "--group", "billing"}
	require.Equal(t, "a\nb\n", braid.Must(append(consume, "--max", "2")...))

	described := braid.Must("group", "describe", "orders", "billing")
	require.Regexp(t, `Lag +2 records, [0-9.]+ seconds`, described)
	require.Contains(t, described, `offset 2 of range 1 (key "", value "\x1b[2Jpoison")`)
	require.Contains(t, braid.Run("group", "skip", "orders", "billing").Stderr, "--yes")
	braid.Must("group", "skip", "orders", "billing", "--yes")
	require.Equal(t, "d\n", braid.Must(consume...))
	require.Contains(t, braid.Run("group", "skip", "orders", "billing", "--yes").Stderr, "nothing to skip")

	require.Contains(t, braid.Must("group", "reset", "orders", "billing", "--to", "1h", "--dry-run"), "4 records")
	require.Empty(t, braid.Must(consume...))
	undo := regexp.MustCompile(`braid (group reset .*)`).FindStringSubmatch(braid.Must("group", "reset", "orders", "billing", "--to", "start"))
	require.Equal(t, "a\n", braid.Must(append(consume, "--max", "1")...))
	braid.Must(strings.Fields(undo[1])...)
	require.Empty(t, braid.Must(consume...))

	braid.Must("group", "delete", "orders", "billing", "--yes")
	require.NotContains(t, braid.Must("group", "list", "orders"), "billing")
}

func TestTheLagOfAGroupIsAMetric(t *testing.T) {
	braid := proc.Build(t)
	node := braid.Cluster(1)[0]
	braid = braid.At(node)
	braid.Must("topic", "create", "orders")
	braid.MustPipe(strings.NewReader("a\nb\nc\n"), "produce", "orders")
	braid.Must("consume", "orders", "--group", "billing", "--max", "1")
	lag := regexp.MustCompile(`(?m)^braid_group_lag\w*\{.*group="billing".*topic="orders".*\} 2$`)
	proc.Await(t, "the gauge", func() error {
		page, err := node.Get("/metrics")
		if err == nil && !lag.MatchString(page) {
			err = errors.New("it does not show 2 records")
		}
		return err
	})
}
