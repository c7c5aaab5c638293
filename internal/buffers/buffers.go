// Package buffers recycles the memory that batches pass through. New memory has to be mapped,
// cleared and collected, which costs more than copying into memory that is warm.
//
// It never clears a buffer, so whoever gets one must write before reading.
package buffers

import (
	"math/bits"
	"sync"
)

const maxBits = 21

// Pool keeps buffers by size, so that a thousand quiet topics do not each get the buffer of a
// busy one. The zero value is ready, and it is safe for concurrent use.
type Pool struct {
	classes [maxBits + 1]sync.Pool // class i holds capacities from 1<<i up
}

// Get returns an empty buffer with room for at least size bytes.
func (p *Pool) Get(size int) []byte {
	class := bits.Len(uint(max(size, 1) - 1))
	if class > maxBits {
		return make([]byte, 0, size)
	}
	if buffer, ok := p.classes[class].Get().(*[]byte); ok {
		return (*buffer)[:0]
	}
	return make([]byte, 0, 1<<class)
}

// Put takes back a buffer that nothing refers to any more. It need not have come from Get.
func (p *Pool) Put(buffer []byte) {
	if class := bits.Len(uint(cap(buffer))) - 1; 0 <= class && class <= maxBits {
		p.classes[class].Put(&buffer)
	}
}
