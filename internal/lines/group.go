package lines

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// A write holds up to writeRecords. After one that took slowWrite it begins at 1 again, so that
// a slow reader of the output still shows progress, and hands a range over promptly.
const (
	writeRecords = 256
	slowWrite    = 50 * time.Millisecond
)

// ConsumeGroup is Consume for a member of a group. It marks records as handled once their lines
// are written. If the member is evicted for stalling, it tells warn and goes on.
func ConsumeGroup(ctx context.Context, member *client.Member, out io.Writer, format Format, limit uint64, warn func(error)) error {
	var buffer []byte
	for written, size := uint64(0), uint64(1); limit == 0 || written < limit; {
		if limit != 0 {
			size = min(size, limit-written)
		}
		records, err := member.Poll(ctx, int(size))
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case client.Reason(err) == logv1.Reason_REASON_MEMBER_STALLED:
			warn(err)
			continue
		case err != nil:
			return err
		}
		buffer = buffer[:0]
		for i := range records {
			buffer = format.Append(buffer, &records[i])
		}
		began := time.Now()
		if _, err := out.Write(buffer); err != nil {
			return err
		}
		member.Handled()
		if written, size = written+uint64(len(records)), min(2*size, writeRecords); time.Since(began) > slowWrite {
			size = 1
		}
	}
	return nil
}
