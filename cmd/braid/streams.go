package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progress counts the bytes written to it towards an estimate, or none if that is 0. It shows
// only on a terminal.
func progress(cmd *cobra.Command, doing string, estimate int64) bar {
	if estimate == 0 {
		estimate = -1
	}
	return bar{progressbar.NewOptions64(estimate,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetVisibility(isTerminal(cmd.ErrOrStderr())),
		progressbar.OptionSetDescription(doing), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

// bar is a progress bar that never fails the work, as by passing its estimate.
type bar struct{ *progressbar.ProgressBar }

func (b bar) Write(data []byte) (int, error) {
	_ = b.Add(len(data))
	return len(data), nil
}

func (b bar) Close() { _ = b.Finish() }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// regularSize reports whether a stream is a file on disk, and its size.
func regularSize(stream any) (int64, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	info, err := file.Stat()
	if err != nil {
		return 0, false
	}
	return info.Size(), info.Mode().IsRegular()
}

// interruptible returns a reader of in that fails as soon as ctx ends, also if in is a silent pipe.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, in)
		writer.CloseWithError(err)
	}()
	return reader
}
