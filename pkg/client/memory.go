package client

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/braid/braid/internal/notify"
)

// budget counts bytes against a limit. Whoever finds it short of the limit may take any amount,
// so that a large record needs no special case.
type budget struct {
	limit int64
	used  atomic.Int64
	freed notify.Broadcast
}

// full returns nil if there is room, and otherwise a channel that closes when there may be.
func (b *budget) full() <-chan struct{} {
	if b.used.Load() < b.limit {
		return nil
	}
	freed := b.freed.Next()
	if b.used.Load() < b.limit {
		return nil
	}
	return freed
}

func (b *budget) add(bytes int) {
	if b.used.Add(int64(bytes)) < b.limit && bytes < 0 {
		b.freed.Raise()
	}
}

// buffers recycles the memory of batches. Pool i holds capacities from 1<<i up, so that a
// thousand quiet topics do not each get the buffer of a busy one.
type buffers [batchBits + 1]sync.Pool

func (b *buffers) get(size int) []byte {
	class := min(bits.Len(uint(size-1)), batchBits)
	if buffer, ok := b[class].Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, 0, 1<<class)
}

func (b *buffers) put(buffer []byte) {
	if class := bits.Len(uint(cap(buffer))) - 1; class <= batchBits {
		b[class].Put(&buffer)
	}
}
