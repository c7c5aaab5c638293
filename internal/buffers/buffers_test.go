package buffers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/buffers"
)

func TestABufferIsEmptyAndRoomyWhateverWasPutBack(t *testing.T) {
	var pool buffers.Pool
	sizes := []int{0, 1, 2, 3, 1000, 1024, 1025, 1<<21 - 1, 1 << 21, 1<<21 + 1, 1 << 22}
	for _, spent := range sizes {
		for _, size := range sizes {
			pool.Put(make([]byte, spent))
			buffer := pool.Get(size)
			require.Empty(t, buffer)
			require.GreaterOrEqual(t, cap(buffer), size)
			require.LessOrEqual(t, cap(buffer), 4*max(size, 1))
		}
	}
}
