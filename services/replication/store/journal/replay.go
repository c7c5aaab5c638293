package journal

import (
	"bufio"
	"errors"
	"io"

	"github.com/braid/braid/pkg/record"
	"github.com/braid/braid/services/replication/store/disk"
)

// MaxEntryBytes bounds the data of an entry.
const MaxEntryBytes = 1 << 20

// Entry is a run of bytes of a segment.
type Entry struct {
	Topic, Segment uint64
	At             int64
	Size           int
	// Data is nil if it fails its checksum.
	Data []byte
	// Synced means that the entry is known to have been durable.
	Synced bool
}

// Ending is how a file's entries end. Higher is worse.
type Ending int

// The endings.
const (
	// Clean means that every entry was visited.
	Clean Ending = iota
	// Torn means that an entry above the mark has lost its header, and so its segment's name.
	Torn
	// Damaged means that entries which were synced are lost, and nothing says whose they were.
	Damaged
)

// Replay visits the entries of a file in order. An error means that trying again may help.
func (d Dir) Replay(number uint64, visit func(Entry)) (Ending, error) {
	file, err := d.Disk.FS.Open(d.path(number))
	if err != nil {
		return failed(err)
	}
	defer file.Close()
	header, err := disk.ReadHeader(file, disk.Journal)
	if err != nil {
		return failed(err)
	}
	return decode(bufio.NewReaderSize(disk.Body(file), 64<<10), header, visit)
}

func decode(body io.Reader, file disk.Header, visit func(Entry)) (Ending, error) {
	h := make([]byte, headerSize)
	for at := int64(0); ; {
		synced := at < file.Mark
		clear(h)
		if _, err := io.ReadFull(body, h); err != nil && !cutShort(err) {
			return failed(err)
		}
		// Salt and checksum are judged apart, so that one flipped bit cannot make an entry
		// look like the leftovers that follow the last one.
		salted := le.Uint64(h[8:]) == file.Tag
		le.PutUint64(h[8:], file.Tag)
		summed := le.Uint32(h) == record.Checksum(h[4:])
		e := Entry{Topic: le.Uint64(h[16:]), Segment: le.Uint64(h[24:]), At: int64(le.Uint64(h[32:])), Size: int(le.Uint32(h[40:])), Synced: synced}
		switch {
		case summed && e.At >= 0 && e.Size <= MaxEntryBytes:
		case synced:
			return Damaged, nil
		case salted:
			return Torn, nil
		default:
			return Clean, nil
		}

		data := make([]byte, e.Size)
		_, err := io.ReadFull(body, data)
		if err != nil && !cutShort(err) {
			return failed(err)
		}
		if err == nil && le.Uint32(h[4:]) == record.Checksum(data) {
			e.Data = data
		}
		visit(e)
		at += int64(headerSize + e.Size)
	}
}

func cutShort(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func failed(err error) (Ending, error) {
	if disk.Lost(err) {
		return Damaged, nil
	}
	return Damaged, err
}
