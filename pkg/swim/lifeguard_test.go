package swim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/swim"
)

func TestOnlyIndependentAccusersShortenASuspicion(t *testing.T) {
	s := swim.NewSuspicion(time.Second, 100)
	require.True(t, s.Accuse("a"))
	require.False(t, s.Accuse("a"))
	require.Equal(t, 8*time.Second, s.Timeout())

	require.True(t, s.Accuse("b"))
	require.InDelta(t, 4.2, s.Timeout().Seconds(), 0.1)

	require.True(t, s.Accuse("c"))
	require.False(t, s.Accuse("d"))
	require.Equal(t, 2*time.Second, s.Timeout())
}

func TestSuspicionWaitsForNoAccuserThatCannotExist(t *testing.T) {
	s := swim.NewSuspicion(time.Second, 2)
	require.Equal(t, time.Second, s.Timeout())
}

func TestHealthStretchesTimeoutsWithinBounds(t *testing.T) {
	var h swim.Health
	require.Equal(t, time.Second, h.Better().Stretch(time.Second))
	for range 100 {
		h = h.Worse()
	}
	require.Equal(t, 8*time.Second, h.Stretch(time.Second))
}
