package groups

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// lagSeries bounds how many groups one node reports.
const lagSeries = 100

func (s *Service) registerMetrics() (err error) {
	s.evictions, err = s.Meter.Int64Counter("braid.group.evictions", metric.WithDescription("Members evicted, by cause: disconnected or stalled."))
	// A series that first appears at 1 shows no increase.
	for _, cause := range []string{"disconnected", "stalled"} {
		s.evictions.Add(context.Background(), 0, metric.WithAttributes(attribute.String("cause", cause)))
	}
	_, lagErr := s.Meter.Int64ObservableGauge("braid.group.lag", metric.WithUnit("{record}"), metric.WithInt64Callback(s.observeLag),
		metric.WithDescription("Records after a group's cursor, for the 100 groups that lag most in the vnodes that this node leads."))
	return errors.Join(err, lagErr)
}

func (s *Service) observeLag(_ context.Context, o metric.Int64Observer) error {
	type sample struct {
		topic, group string
		records      uint64
	}
	var samples []sample
	for _, c := range s.Coordinators.Coordinators() {
		for _, topic := range c.Machine.Topics() {
			if len(topic.Groups) == 0 {
				continue
			}
			end := c.RecentEnd(topic)
			for _, g := range topic.Groups {
				samples = append(samples, sample{topic.Name(), g.Name, lag(topic, g, end)})
			}
		}
	}
	slices.SortFunc(samples, func(a, b sample) int {
		return cmp.Or(cmp.Compare(b.records, a.records), cmp.Compare(a.topic, b.topic), cmp.Compare(a.group, b.group))
	})
	for _, s := range samples[:min(len(samples), lagSeries)] {
		o.Observe(int64(s.records), metric.WithAttributes(attribute.String("topic", s.topic), attribute.String("group", s.group)))
	}
	return nil
}
