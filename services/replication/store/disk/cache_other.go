//go:build !linux

package disk

import "github.com/cockroachdb/pebble/v2/vfs"

// Prefetch does nothing, since only Linux tells what is in memory.
func Prefetch(vfs.File, int64, int64) (cold bool) { return false }
