package replication

import (
	"cmp"
	"log/slog"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/braid/braid/internal/directory"
	"github.com/braid/braid/services/replication/scaling"
)

// Config is what a replication node needs.
type Config struct {
	// Node is this node's id.
	Node string
	// FS and Dir locate the stores. Fresh allows them to be created: otherwise a missing one is an error.
	FS    vfs.FS
	Dir   string
	Fresh bool
	// Directory is the cluster as this node sees it.
	Directory *directory.Directory
	// Local calls this process's own procedures.
	Local *connect.Client
	Tuning

	// These are optional.
	Logger         *slog.Logger
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// Tuning holds sizes and periods. Zero takes the default. None of them bears on durability.
type Tuning struct {
	// A segment rolls at SegmentBytes, at SegmentAge, or after SegmentIdle without a batch.
	SegmentBytes            uint64
	SegmentAge, SegmentIdle time.Duration
	Scaling                 scaling.Config
	// HealBytesPerSecond limits what the node fetches to fill sealed segments.
	HealBytesPerSecond int
	// ScrubPause is the rest between two passes over all copies.
	ScrubPause time.Duration
	// JournalBytes and ReserveBytes are the segment store's.
	JournalBytes int64
	ReserveBytes uint64
}

func (c Config) withDefaults() Config {
	c.SegmentBytes = cmp.Or(c.SegmentBytes, 256<<20)
	c.SegmentAge = cmp.Or(c.SegmentAge, 24*time.Hour)
	c.SegmentIdle = cmp.Or(c.SegmentIdle, 10*time.Minute)
	c.Scaling.SplitBytesPerSecond = cmp.Or(c.Scaling.SplitBytesPerSecond, scaling.DefaultSplitBytesPerSecond)
	c.Scaling.SplitAfter = cmp.Or(c.Scaling.SplitAfter, scaling.DefaultSplitAfter)
	c.Scaling.MergeAfter = cmp.Or(c.Scaling.MergeAfter, scaling.DefaultMergeAfter)
	c.HealBytesPerSecond = cmp.Or(c.HealBytesPerSecond, 64<<20)
	c.ScrubPause = cmp.Or(c.ScrubPause, 24*time.Hour)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.TracerProvider == nil {
		c.TracerProvider = tracenoop.NewTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = metricnoop.NewMeterProvider()
	}
	return c
}

const scope = "github.com/braid/braid/services/replication"

func (c Config) tracer() trace.Tracer { return c.TracerProvider.Tracer(scope) }

func (c Config) meter() metric.Meter { return c.MeterProvider.Meter(scope) }
