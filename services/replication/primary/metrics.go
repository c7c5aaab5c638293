package primary

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/braid/braid/pkg/record"
)

type metrics struct {
	records, bytes metric.Int64Counter
	latency        metric.Float64Histogram
}

func (m *metrics) register(meter metric.Meter) error {
	var errs [3]error
	m.records, errs[0] = meter.Int64Counter("braid.append.records", metric.WithDescription("Records appended as primary."))
	m.bytes, errs[1] = meter.Int64Counter("braid.append.size", metric.WithUnit("By"), metric.WithDescription("Bytes appended as primary."))
	m.latency, errs[2] = meter.Float64Histogram("braid.append.duration", metric.WithUnit("s"),
		metric.WithDescription("Time from append to quorum, for the oldest batch of each commit."),
		metric.WithExplicitBucketBoundaries(.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5))
	return errors.Join(errs[:]...)
}

func (m *metrics) appended(batch record.Batch) {
	m.records.Add(context.Background(), int64(batch.Count()))
	m.bytes.Add(context.Background(), int64(len(batch)))
}

func (m *metrics) committed(waited time.Duration) {
	m.latency.Record(context.Background(), waited.Seconds())
}
