package disk

import (
	"errors"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sys/unix"
)

// Prefetch asks the device for exactly these bytes of a body, where a read would have the kernel
// run megabytes ahead. It reports whether they were not in memory already. It is only a hint:
// the read that follows meets any fault.
func Prefetch(file vfs.File, at, size int64) (cold bool) {
	_ = file.Prefetch(HeaderSize+at, size)
	_, err := unix.Preadv2(int(file.Fd()), [][]byte{{0}}, HeaderSize+at+size-1, unix.RWF_NOWAIT)
	return errors.Is(err, unix.EAGAIN)
}
