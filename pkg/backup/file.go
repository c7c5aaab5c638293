package backup

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/record"
)

const (
	signature   = "BRAIDBAK"
	version     = 1
	headSize    = 13
	bufferBytes = 256 << 10
	// maxGroups is the most that a topic can have.
	maxGroups = 1000
)

type kind byte

const (
	kindHeader kind = iota + 1
	kindGroup
	kindBatch
	kindTrailer
)

// Errors that reading a file wraps.
var (
	ErrNotBackup = errors.New("this is not a file that `braid topic export` wrote")
	ErrTruncated = errors.New("the backup is cut short")
	ErrDamaged   = errors.New("the backup is damaged")
)

var le = binary.LittleEndian

func newChain() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// writer writes frames. Its buffer keeps the first error, and gives it to every later call.
type writer struct {
	out   *bufio.Writer
	chain hash.Hash32
}

func newWriter(w io.Writer) *writer {
	out := bufio.NewWriterSize(w, bufferBytes)
	_, _ = out.Write(le.AppendUint32([]byte(signature), version))
	return &writer{out, newChain()}
}

func (w *writer) frame(k kind, payload []byte) error {
	head := le.AppendUint32(le.AppendUint32([]byte{0, 0, 0, 0, byte(k)}, uint32(len(payload))), record.Checksum(payload))
	w.chain.Write(head[4:])
	le.PutUint32(head, w.chain.Sum32())
	_, _ = w.out.Write(head)
	_, err := w.out.Write(payload)
	return err
}

func (w *writer) message(k kind, m proto.Message) error {
	payload, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	return w.frame(k, payload)
}

// reader reads a file, and is always one frame ahead.
type reader struct {
	header *logv1.BackupHeader
	groups []*logv1.BackupGroup

	in      *bufio.Reader
	chain   hash.Hash32
	at      int64 // where the frame begins
	size    int64 // of the frame
	kind    kind
	payload []byte
}

// newReader reads up to the first batch.
func newReader(in io.Reader) (*reader, error) {
	r := &reader{header: &logv1.BackupHeader{}, in: bufio.NewReaderSize(in, bufferBytes), chain: newChain()}
	start := make([]byte, len(signature)+4)
	if err := r.fill(start); err != nil && !errors.Is(err, ErrTruncated) {
		return nil, err
	} else if string(start[:len(signature)]) != signature {
		return nil, ErrNotBackup
	} else if err != nil {
		return nil, err
	}
	if found := le.Uint32(start[len(signature):]); found != version {
		return nil, fmt.Errorf("the backup has format version %d, and this Braid reads %d; import it with the release that exported it", found, version)
	}
	r.size = int64(len(start))
	if err := r.advance(); err != nil {
		return nil, err
	}
	if err := r.decode(kindHeader, r.header); err != nil {
		return nil, err
	}
	for {
		if err := r.advance(); err != nil || r.kind != kindGroup || len(r.groups) == maxGroups {
			return r, err
		}
		r.groups = append(r.groups, &logv1.BackupGroup{})
		if err := r.decode(kindGroup, r.groups[len(r.groups)-1]); err != nil {
			return nil, err
		}
	}
}

// batches passes each batch to use, which must not keep it, and counts their records. It
// returns nil only if the file then ends as it should.
func (r *reader) batches(use func(record.Batch) error) (records uint64, _ error) {
	for r.kind == kindBatch {
		batch := record.Batch(r.payload)
		if err := batch.CheckHeader(); err != nil {
			return records, r.damaged(err.Error())
		}
		if err := use(batch); err != nil {
			return records, err
		}
		records += uint64(batch.Count())
		if err := r.advance(); err != nil {
			return records, err
		}
	}
	trailer := &logv1.BackupTrailer{}
	if err := r.decode(kindTrailer, trailer); err != nil {
		return records, err
	}
	if _, err := r.in.ReadByte(); err == nil || trailer.GetRecords() != records {
		return records, r.damaged("its trailer does not match it, or is not its end")
	} else if !errors.Is(err, io.EOF) {
		return records, err
	}
	return records, nil
}

func (r *reader) advance() error {
	r.at += r.size
	var head [headSize]byte
	if err := r.fill(head[:]); err != nil {
		return err
	}
	r.chain.Write(head[4:])
	size := int(le.Uint32(head[5:]))
	if le.Uint32(head[:]) != r.chain.Sum32() || size > record.MaxBatchBytes {
		return r.damaged("a frame is garbled, missing or out of order")
	}
	r.kind, r.size, r.payload = kind(head[4]), int64(headSize+size), slices.Grow(r.payload[:0], size)[:size]
	if err := r.fill(r.payload); err != nil {
		return err
	}
	if le.Uint32(head[9:]) != record.Checksum(r.payload) {
		return r.damaged("a frame fails its checksum")
	}
	return nil
}

func (r *reader) fill(buffer []byte) error {
	_, err := io.ReadFull(r.in, buffer)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w after %d good bytes, so its export or a copy of it did not finish; use another copy, or export again", ErrTruncated, r.at)
	}
	return err
}

func (r *reader) decode(want kind, into proto.Message) error {
	if r.kind != want || proto.Unmarshal(r.payload, into) != nil {
		return r.damaged("a frame is not what belongs there")
	}
	return nil
}

func (r *reader) damaged(how string) error {
	return fmt.Errorf("%w after %d good bytes (%s); use another copy, or export again", ErrDamaged, r.at, how)
}

// Verify reads a backup to its end, and checks every checksum. It needs no cluster.
func Verify(ctx context.Context, in io.Reader) (Summary, error) {
	r, err := newReader(in)
	if err != nil {
		return Summary{}, err
	}
	summary := summarize(r.header, r.groups)
	summary.Records, err = r.batches(func(record.Batch) error { return ctx.Err() })
	return summary, err
}
