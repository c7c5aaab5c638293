package membership

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/datadir"
)

// A file is a protobuf message followed by its big-endian xxhash, so that a flipped bit cannot
// become a ring that wins every merge.
const checksumBytes = 8

var errDamaged = errors.New("is damaged")

func readFile(disk vfs.FS, dir, name string, message proto.Message) error {
	path := disk.PathJoin(dir, name)
	data, err := datadir.ReadFile(disk, path)
	if err != nil {
		return err
	}
	end := len(data) - checksumBytes
	if end < 0 || xxhash.Sum64(data[:end]) != binary.BigEndian.Uint64(data[end:]) {
		return fmt.Errorf("%s %w", path, errDamaged)
	}
	return proto.Unmarshal(data[:end], message)
}

func writeFile(disk vfs.FS, dir, name string, message proto.Message) error {
	data, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return datadir.WriteFile(disk, disk.PathJoin(dir, name), binary.BigEndian.AppendUint64(data, xxhash.Sum64(data)))
}
