package disk

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/braid/braid/pkg/record"
)

// HeaderSize is the size of the header that precedes a file's body.
//
//	 0  u32  checksum of the rest of the header
//	 4  4 B  the first four letters of the kind
//	 8  u64  tag
//	16  u64  mark
//
// It lies within one sector, so a power cut leaves either the old header or the new one.
const HeaderSize = 24

// Kind is what a file holds.
type Kind string

// The kinds.
const (
	Segment   Kind = "segment"
	Index     Kind = "index"
	Journal   Kind = "journal"
	Inventory Kind = "inventory"
)

// ErrCorrupt means that stored bytes are not those that were written.
var ErrCorrupt = errors.New("stored bytes fail their check")

var le = binary.LittleEndian

// Missing reports whether err says that a file does not exist.
func Missing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// Lost reports whether an error of reading says that the data is gone, rather than that this
// attempt failed, as it may for want of descriptors.
func Lost(err error) bool {
	return Missing(err) || errors.Is(err, ErrCorrupt) || errors.Is(err, syscall.EIO) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// Header describes a file.
type Header struct {
	// Tag ties the file to its contents; each kind gives it a meaning.
	Tag uint64
	// Mark is how many bytes of the body had been synced when the header was written.
	// A fault below it is damage, and one above it may be a torn write.
	Mark int64
}

// ReadHeader reads and checks the header of a file.
func ReadHeader(file io.ReaderAt, kind Kind) (Header, error) {
	var h [HeaderSize]byte
	if n, err := file.ReadAt(h[:], 0); n < HeaderSize {
		return Header{}, fmt.Errorf("header of %s file: %w", kind, err)
	}
	mark := int64(le.Uint64(h[16:]))
	if le.Uint32(h[:]) != record.Checksum(h[4:]) || string(h[4:8]) != string(kind[:4]) || mark < 0 {
		return Header{}, fmt.Errorf("header of %s file: %w", kind, ErrCorrupt)
	}
	return Header{Tag: le.Uint64(h[8:]), Mark: mark}, nil
}

// Body is the part of a file that follows its header.
func Body(file io.ReaderAt) *io.SectionReader {
	return io.NewSectionReader(file, HeaderSize, math.MaxInt64-HeaderSize)
}

// ReadMarked returns a file's body up to the mark.
func (d *Disk) ReadMarked(path string, kind Kind) ([]byte, error) {
	file, err := d.FS.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	header, err := ReadHeader(file, kind)
	if err != nil {
		return nil, err
	}
	body := make([]byte, header.Mark)
	_, err = io.ReadFull(Body(file), body)
	return body, err
}

// BodySize is the size of a file's body.
func (d *Disk) BodySize(path string) (int64, error) {
	info, err := d.FS.Stat(path)
	if err != nil {
		return 0, err
	}
	return max(info.Size()-HeaderSize, 0), nil
}

// File is a file that is open for writing, by one goroutine at a time. Its first failure is
// final: later calls do nothing and return it, so a caller may check only the last one.
type File struct {
	disk     *Disk
	file     vfs.File
	path     string
	kind     Kind
	tag      uint64
	labels   metric.MeasurementOption
	unsynced int64
	err      error
}

// Reopen opens a file for writing. Its header changes at the next Mark.
func (d *Disk) Reopen(path string, kind Kind, tag uint64) (*File, error) {
	return d.open(path, kind, tag, func() (vfs.File, error) { return d.FS.OpenReadWrite(path, vfs.WriteCategoryUnspecified) })
}

// Create makes an empty file. One that had the name is removed, and never written.
func (d *Disk) Create(path string, kind Kind, tag uint64) (*File, error) {
	return d.open(path, kind, tag, func() (vfs.File, error) { return d.FS.Create(path, vfs.WriteCategoryUnspecified) })
}

func (d *Disk) open(path string, kind Kind, tag uint64, how func() (vfs.File, error)) (*File, error) {
	f := &File{disk: d, path: path, kind: kind, tag: tag, labels: metric.WithAttributes(attribute.String("file", string(kind)))}
	err := f.do("open", func() (err error) {
		f.file, err = how()
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Write stores chunks one after another, from a position in the body.
func (f *File) Write(at int64, chunks ...[]byte) error {
	for _, chunk := range chunks {
		_ = f.do("write", func() error {
			_, err := f.file.WriteAt(chunk, HeaderSize+at)
			return err
		})
		at += int64(len(chunk))
		f.unsynced += int64(len(chunk))
	}
	return f.err
}

// Sync makes all that was written durable.
func (f *File) Sync() error {
	began := time.Now()
	if err := f.do("sync", f.file.SyncData); err != nil {
		return err
	}
	f.disk.syncTime.Record(context.Background(), time.Since(began).Seconds(), f.labels)
	f.disk.written.Add(context.Background(), f.unsynced, f.labels)
	f.unsynced = 0
	return nil
}

// Mark records that the body is synced up to size. The mark itself is durable at the next Sync.
func (f *File) Mark(size int64) error {
	h := make([]byte, HeaderSize)
	copy(h[4:8], f.kind)
	le.PutUint64(h[8:], f.tag)
	le.PutUint64(h[16:], uint64(size))
	le.PutUint32(h, record.Checksum(h[4:]))
	return f.Write(-HeaderSize, h)
}

// Install marks and syncs the file, and then durably gives it the name path.
func (f *File) Install(path string, size int64) error {
	_ = f.Mark(size)
	_ = f.Sync()
	if path != f.path {
		_ = f.do("rename", func() error { return f.disk.FS.Rename(f.path, path) })
	}
	return f.do("install", func() error { return f.disk.SyncDir(f.disk.FS.PathDir(path)) })
}

// Close releases the descriptor. Nothing relies on bytes that Sync has not vouched for,
// so an error of closing tells nothing.
func (f *File) Close() { _ = f.file.Close() }

// Discard closes the file and removes it, unless it was installed under another name.
func (f *File) Discard() {
	f.Close()
	_ = f.disk.Remove(f.path) // the failure shows in Status, and the next start removes drafts
}

func (f *File) do(verb string, op func() error) error {
	if f.err != nil {
		return f.err
	}
	f.err = f.disk.watch(func() error {
		if err := op(); err != nil {
			return fmt.Errorf("%s %s file: %w", verb, f.kind, err)
		}
		return nil
	})
	return f.err
}
