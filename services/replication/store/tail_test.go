package store

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/buffers"
)

func TestTailsThatShareBuffersKeepTheirOwnBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	rng := rand.New(source)
	var pool buffers.Pool
	var tails [3]tail
	var want [3][]byte
	for range 1000 {
		i := rng.IntN(len(tails))
		if tl := &tails[i]; rng.IntN(3) == 0 {
			n := min(rng.Int64N(2*tl.size+1), tl.size)
			tl.drop(tl.start+n, &pool)
			want[i] = want[i][n:]
		} else {
			data := make([]byte, rng.IntN(1<<rng.IntN(19)))
			_, _ = source.Read(data)
			tl.add(data, &pool)
			want[i] = append(want[i], data...)
			clear(data)
		}
		for i, tl := range tails {
			require.True(t, bytes.Equal(want[i], bytes.Join(tl.pieces(), nil)))
			require.LessOrEqual(t, int64(tl.dropped), tl.size, "it holds little that it has dropped")
			from := rng.Int64N(tl.size + 1)
			got := make([]byte, rng.Int64N(tl.size-from+1))
			tl.read(got, tl.start+from)
			require.True(t, bytes.HasPrefix(want[i][from:], got))
		}
	}
}
