package sim

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
)

// logBuffer gathers the logs of all nodes, in order.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

// logger falls silent when alive ends: what a killed process says while it winds down misleads.
func (b *logBuffer) logger(alive context.Context, host string) *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: whileAlive{alive}})).With("host", host)
}

type whileAlive struct{ alive context.Context }

func (w whileAlive) Level() slog.Level {
	if w.alive.Err() != nil {
		return slog.LevelError + 1
	}
	return slog.LevelDebug
}

// Log returns what the nodes have logged so far.
func (c *Cluster) Log() string {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	return c.log.text.String()
}
