package swim_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/swim"
)

func TestRumoursTakeTurnsNewestFirstUntilToldEnough(t *testing.T) {
	var r swim.Rumours
	for _, id := range []string{"a", "b", "c", "a"} {
		r.Add(id)
	}
	require.Equal(t, []string{"a", "c"}, r.Take(2, 2))
	require.Equal(t, []string{"b", "a"}, r.Take(2, 2))
	require.Equal(t, []string{"c", "b"}, r.Take(5, 2))
	require.Zero(t, r.Len())
}

func TestFloodOfRumoursKeepsTheNewest(t *testing.T) {
	var r swim.Rumours
	for i := range 1000 {
		r.Add(strconv.Itoa(i))
	}
	require.Equal(t, 128, r.Len())
	require.Equal(t, []string{"999"}, r.Take(1, 1))
}
