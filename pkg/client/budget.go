package client

import (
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
