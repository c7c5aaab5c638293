package coordinator

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

// listAll pages through names, each of which lies at its hash, and counts what the vnodes sent.
func listAll(t *testing.T, names []string, hash func(string) uint64, pageSize int) (listed []string, sent int) {
	var (
		vnodes []ring.Vnode
		count  atomic.Int64
	)
	for _, arc := range keyspace.Tile(12) {
		vnodes = append(vnodes, ring.Vnode{Arc: arc})
	}
	list := func(_ context.Context, vnode ring.Vnode, after string, limit int) (topics []*logv1.Topic, _ error) {
		for _, name := range names {
			if name > after && len(topics) < limit && vnode.Arc.Contains(hash(name)) {
				topics = append(topics, &logv1.Topic{Name: name})
			}
		}
		count.Add(int64(len(topics)))
		return topics, nil
	}
	for after := ""; ; after = listed[len(listed)-1] {
		page, err := mergeVnodes(t.Context(), vnodes, after, pageSize, list)
		require.NoError(t, err)
		require.Len(t, page, min(pageSize, len(names)-len(listed)))
		for _, topic := range page {
			listed = append(listed, topic.GetName())
		}
		if len(page) < pageSize {
			return listed, int(count.Load())
		}
	}
}

func sortedNames(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("t", i))
	}
	slices.Sort(names)
	return names
}

func TestPagesAreFullAndInOrderHoweverNamesFallOnVnodes(t *testing.T) {
	names := sortedNames(300)
	for _, hash := range []func(string) uint64{
		keyspace.HashString,
		func(string) uint64 { return 0 },
		func(name string) uint64 { return uint64(name[1]-'0') << 60 },
	} {
		for _, pageSize := range []int{1, 7, 100, 1000} {
			listed, _ := listAll(t, names, hash, pageSize)
			require.Equal(t, names, listed)
		}
	}
}

func TestAListFetchesEachTopicAboutOnce(t *testing.T) {
	names := sortedNames(4000)
	listed, sent := listAll(t, names, keyspace.HashString, 1000)
	require.Equal(t, names, listed)
	require.Less(t, sent, 2*len(names))
}
