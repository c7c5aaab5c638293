package gcpace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallBusyHeapGetsMoreHeadroom(t *testing.T) {
	const mib = 1 << 20
	require.Equal(t, 100, percent(8*mib, time.Minute, 8*mib), "idle")
	require.Equal(t, 50, percent(900*mib, time.Millisecond, 900*mib), "large")
	require.Equal(t, 500, percent(8*mib, 50*time.Millisecond, 8*mib), "busy")
	require.Equal(t, 1200, percent(8*mib, 0, 8*mib), "at the bound")
}
