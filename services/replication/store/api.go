// Package store keeps one node's copies of segments.
package store

import (
	"context"
	"errors"
	"iter"
	"log/slog"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.opentelemetry.io/otel/metric"
	"golang.org/x/time/rate"
)

// Config configures a Store. Zero sizes take their defaults.
type Config struct {
	FS            vfs.FS
	Dir           string
	Fresh         bool
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
	OnDamage      func(Spec)
	JournalBytes  int64
	QueueBytes    int64
	ReserveBytes  uint64
}

type (
	Store  struct{}
	Writer struct{}
)

var errPending = errors.ErrUnsupported

func Open(Config) (*Store, error)                                        { return nil, errPending }
func (*Store) Close() error                                              { return errPending }
func (*Store) Create(Spec, func(uint64, error)) (*Writer, error)         { return nil, errPending }
func (*Writer) Append([]byte) error                                      { return errPending }
func (*Writer) End() uint64                                              { return 0 }
func (*Store) WaitRoom(context.Context) error                            { return errPending }
func (*Store) Fence(context.Context, Spec) (Answer, error)               { return Answer{}, errPending }
func (*Store) Seal(context.Context, ID, uint64) error                    { return errPending }
func (*Store) Read(ID, uint64, uint64, []byte) ([]byte, error)           { return nil, errPending }
func (*Store) Seek(ID, int64) (uint64, error)                            { return 0, errPending }
func (*Store) Delete(context.Context, ID, uint64) error                  { return errPending }
func (*Store) Stat(ID) (Info, error)                                     { return Info{}, errPending }
func (*Store) Copies() iter.Seq[Spec]                                    { return nil }
func (*Store) Damaged() []Spec                                           { return nil }
func (*Store) Health() Health                                            { return Health{} }
func (*Store) Verify(context.Context, ID, *rate.Limiter) (uint64, error) { return 0, errPending }
func (*Store) Fill(context.Context, Spec, uint64, func(context.Context, uint64) ([]byte, error)) error {
	return errPending
}
