package rpc

import (
	"context"
	"log/slog"
	"strings"
	"syscall"
)

// httpLog takes net/http's lines. Those about a client that hung up are no warning: one that is
// given several addresses connects to all, and may be gone before the slower ones answer.
type httpLog struct{ logger *slog.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelWarn
	for _, hungUp := range []string{": EOF", syscall.ECONNRESET.Error(), syscall.EPIPE.Error()} {
		if strings.HasSuffix(text, hungUp) {
			level = slog.LevelDebug
		}
	}
	l.logger.Log(context.Background(), level, text)
	return len(line), nil
}
