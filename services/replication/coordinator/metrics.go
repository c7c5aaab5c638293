package coordinator

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

func (s *Service) registerMetrics() error {
	var errs []error
	gauge := func(name, description string) metric.Int64ObservableGauge {
		g, err := s.Meter.Int64ObservableGauge(name, metric.WithDescription(description+", in the vnodes that this node leads."))
		errs = append(errs, err)
		return g
	}
	var (
		topics      = gauge("braid.topics", "Topics")
		ranges      = gauge("braid.ranges", "Ranges that take writes")
		segments    = gauge("braid.segments", "Segments")
		under       = gauge("braid.segments.under_replicated", "Segments with too few good copies")
		unavailable = gauge("braid.segments.unavailable", "Segments that cannot be read or sealed")
	)
	_, err := s.Meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		sums := map[metric.Int64ObservableGauge]uint64{topics: 0, ranges: 0, segments: 0, under: 0, unavailable: 0}
		for _, c := range s.Coordinators() {
			r := c.report(nil, func(n node) bool { return n.alive })
			sums[topics] += r.GetTopics()
			sums[ranges] += r.GetRanges()
			sums[segments] += r.GetSegments()
			sums[under] += r.GetUnderReplicated()
			sums[unavailable] += r.GetUnavailable()
		}
		for g, sum := range sums {
			o.ObserveInt64(g, int64(sum))
		}
		return nil
	}, topics, ranges, segments, under, unavailable)
	errs = append(errs, err)
	s.seals, err = s.Meter.Int64Counter("braid.seals", metric.WithDescription("Segments sealed, by kind: roll, failover or forced."))
	// A series that first appears at 1 shows no increase.
	for _, kind := range []string{"roll", "failover", "forced"} {
		s.seals.Add(context.Background(), 0, metric.WithAttributes(attribute.String("kind", kind)))
	}
	return errors.Join(append(errs, err)...)
}
