package record

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const maxBodyBytes = MaxBatchBytes - HeaderSize

// The constructors fail only on bad options.
var (
	inflater, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxBodyBytes), zstd.WithDecoderConcurrency(0))
	deflaters   = sync.Pool{New: func() any {
		w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
			zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
		return w
	}}
)

// Compress returns a copy of the batch with a zstd body, or b itself if that would be no smaller.
func (b Batch) Compress() Batch {
	if b.Compressed() {
		return b
	}
	deflater := deflaters.Get().(*zstd.Encoder)
	defer deflaters.Put(deflater)
	out := bytes.NewBuffer(slices.Clone(b[:HeaderSize]))
	deflater.ResetContentSize(out, int64(len(b)-HeaderSize))
	_, err := deflater.Write(b[HeaderSize:])
	if errors.Join(err, deflater.Close()) != nil || out.Len() >= len(b) {
		return b
	}
	small := Batch(out.Bytes())
	small[atFlags] |= flagZstd
	small.sum()
	return small
}

func inflate(frame []byte) ([]byte, error) {
	body, err := inflater.DecodeAll(frame, nil)
	switch {
	case errors.Is(err, zstd.ErrDecoderSizeExceeded), errors.Is(err, zstd.ErrWindowSizeExceeded):
		return nil, fmt.Errorf("batch is %w: it inflates past %d bytes", ErrTooLarge, MaxBatchBytes)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return body, nil
}
