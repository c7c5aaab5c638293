package logstore

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const floorName = "FLOOR"

// floor is a file beside Pebble's that names a round known to have been synced: the number, then
// its complement, in 8 bytes each. Pebble takes damage near the end of its log for a torn write
// and silently drops what follows; a store that is below its floor has lost synced rounds.
//
// The file is written after each sync and not itself synced. An old or unreadable one only means
// a lower floor.
type floor struct {
	fuse *fuse
	file vfs.File
}

func openFloor(f *fuse) (*floor, uint64, error) {
	file, err := f.file(func() (vfs.File, error) {
		return f.OpenReadWrite(f.PathJoin(f.dir, floorName), vfs.WriteCategoryUnspecified)
	})
	if err != nil {
		return nil, 0, err
	}
	var content [16]byte
	if _, err = file.ReadAt(content[:], 0); errors.Is(err, io.EOF) {
		err = nil
	}
	round := binary.BigEndian.Uint64(content[:])
	if binary.BigEndian.Uint64(content[8:]) != ^round {
		round = 0
	}
	return &floor{f, file}, round, err
}

func (f *floor) raise(round uint64) {
	content := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, round), ^round)
	_ = f.fuse.guardPatiently(func() error {
		_, err := f.file.WriteAt(content, 0)
		return err
	})
}
