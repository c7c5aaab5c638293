// Package journal is the file in which small appends to many segments share one sync.
// It knows nothing of what the bytes mean, and never decides when a file may go.
//
// A file's tag is a random salt, and its body is entries, each a header and then data:
//
//	 0  u32  checksum of the rest of the header
//	 4  u32  checksum of the data
//	 8  u64  salt
//	16  u64  topic
//	24  u64  segment
//	32  u64  position of the data in the segment's body
//	40  u32  size of the data
//
// Files are reused, because a sync is quickest over blocks that were written before. The salt
// tells this use's entries from what earlier ones left, even from records made to look like them.
package journal

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
)

const (
	headerSize = 44
	// maxPadBytes bounds how far a commit writes zeros ahead, for the sake of the next ones.
	maxPadBytes = 512 << 10
)

var le = binary.LittleEndian

// Dir is a directory of numbered journal files.
type Dir struct {
	Disk *disk.Disk
	Path string
	// FileBytes is the size at which a file is full.
	FileBytes int64
}

func (d Dir) path(number uint64) string {
	return d.Disk.FS.PathJoin(d.Path, fmt.Sprintf("%010d", number))
}

// Begin durably makes an empty file. It reuses one of the files below keep, and removes the rest.
func (d Dir) Begin(number, keep uint64) (*Writer, error) {
	w := &Writer{salt: rand.Uint64(), limit: d.FileBytes} //nolint:gosec // seeded by the runtime, and never shown to clients
	names, err := d.Disk.FS.List(d.Path)
	if err != nil {
		return nil, err
	}
	spent := ""
	for _, name := range names {
		if n, err := strconv.ParseUint(name, 10, 64); err != nil || n >= keep {
			continue
		}
		if path := d.Disk.FS.PathJoin(d.Path, name); spent == "" {
			spent = path
		} else if err := d.Disk.Remove(path); err != nil {
			return nil, err
		}
	}
	if spent == "" {
		w.file, err = d.Disk.Draft(disk.Journal, w.salt)
	} else if w.written, err = d.Disk.BodySize(spent); err == nil {
		w.file, err = d.Disk.Reopen(spent, disk.Journal, w.salt)
	}
	if err != nil {
		return nil, err
	}
	if err := w.file.Install(d.path(number), 0); err != nil {
		w.file.Discard()
		return nil, err
	}
	return w, nil
}

// Remove removes a file, so that Begin cannot reuse it.
func (d Dir) Remove(number uint64) error { return d.Disk.Remove(d.path(number)) }

// Writer appends to one journal file. It is not safe for concurrent use.
type Writer struct {
	file    *disk.File
	salt    uint64
	limit   int64
	size    int64 // of the committed entries
	written int64 // of the blocks that have been written at some time
	pending []byte
}

// Add stages an entry of size bytes, which fill must copy in.
func (w *Writer) Add(topic, segment uint64, at int64, size int, fill func([]byte)) {
	start := len(w.pending)
	if cap(w.pending)-start < headerSize+size {
		w.pending = slices.Grow(w.pending, start+headerSize+size) // doubles, where append would creep
	}
	w.pending = w.pending[:start+headerSize+size]
	h, data := w.pending[start:start+headerSize], w.pending[start+headerSize:]
	fill(data)
	le.PutUint32(h[4:], record.Checksum(data))
	le.PutUint64(h[8:], w.salt)
	le.PutUint64(h[16:], topic)
	le.PutUint64(h[24:], segment)
	le.PutUint64(h[32:], uint64(at))
	le.PutUint32(h[40:], uint32(size))
	le.PutUint32(h, record.Checksum(h[4:]))
}

// Staged is the number of bytes that the next Commit writes.
func (w *Writer) Staged() int { return len(w.pending) }

// Size is the number of bytes that have been committed.
func (w *Writer) Size() int64 { return w.size }

// Full reports whether the committed and staged entries fill the file.
func (w *Writer) Full() bool { return w.size+int64(len(w.pending)) >= w.limit }

// Commit makes the staged entries durable. After an error the Writer writes nothing more.
func (w *Writer) Commit() error {
	at, staged := w.size, int64(len(w.pending))
	w.size += staged
	// Growing a file makes its sync dearer, so a small commit grows it for many to come.
	if pad := min(maxPadBytes, w.limit/8); w.size > w.written && staged < pad/8 {
		w.pending = append(w.pending, make([]byte, pad)...)
	}
	w.written = max(w.written, at+int64(len(w.pending)))
	_ = w.file.Write(at, w.pending)
	w.pending = w.pending[:0]
	return w.file.Sync()
}

// Mark notes in the file that the last commit was synced. It is apart from Commit so that
// acknowledgements need not wait for it. It returns the error of either.
func (w *Writer) Mark() error { return w.file.Mark(w.size) }

// Close releases the file.
func (w *Writer) Close() {
	w.file.Close()
	w.pending = nil
}
