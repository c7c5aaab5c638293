package devcluster

import (
	"context"
	"log/slog"
	"sync/atomic"
)

// hushed drops warnings once the cluster is closing. Its nodes do not stop at the same instant, and
// the last would warn of the loss of the first.
type hushed struct {
	slog.Handler
	closing *atomic.Bool
}

func (h hushed) Enabled(ctx context.Context, level slog.Level) bool {
	return (level != slog.LevelWarn || !h.closing.Load()) && h.Handler.Enabled(ctx, level)
}

func (h hushed) WithAttrs(attrs []slog.Attr) slog.Handler {
	return hushed{h.Handler.WithAttrs(attrs), h.closing}
}

func (h hushed) WithGroup(name string) slog.Handler {
	return hushed{h.Handler.WithGroup(name), h.closing}
}
