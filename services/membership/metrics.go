package membership

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/braid/braid/pkg/swim"
)

type metrics struct {
	meter               metric.Meter
	probes, deaths      metric.Int64Counter
	members, health     metric.Int64ObservableGauge
	ringVersion, vnodes metric.Int64ObservableGauge
}

func (m *metrics) open(provider metric.MeterProvider) error {
	m.meter = provider.Meter("github.com/braid/braid/services/membership")
	var errs [6]error
	m.probes, errs[0] = m.meter.Int64Counter("braid.membership.probes",
		metric.WithDescription("Probes of other members, by result."))
	m.deaths, errs[1] = m.meter.Int64Counter("braid.membership.deaths",
		metric.WithDescription("Suspects that this member declared dead."))
	m.members, errs[2] = m.meter.Int64ObservableGauge("braid.membership.members",
		metric.WithDescription("Known members, by status."))
	m.health, errs[3] = m.meter.Int64ObservableGauge("braid.membership.local_health",
		metric.WithDescription("This member's doubt about its own network, from 0 (none) to 7."))
	m.ringVersion, errs[4] = m.meter.Int64ObservableGauge("braid.membership.ring_version",
		metric.WithDescription("The version of the ring that this member holds."))
	m.vnodes, errs[5] = m.meter.Int64ObservableGauge("braid.membership.vnodes",
		metric.WithDescription("Vnodes in the ring that this member holds."))
	m.deaths.Add(context.Background(), 0) // so that the first death shows as an increase
	return errors.Join(errs[:]...)
}

func (m *metrics) probed(ctx context.Context, last attempt) {
	result := "failed"
	if last.reply != nil {
		result = "direct"
	} else if last.reached {
		result = "indirect"
	}
	m.probes.Add(ctx, 1, metric.WithAttributes(attribute.String("result", result)))
}

// observe reports the gauges until the registration is undone.
func (s *Service) observe() (metric.Registration, error) {
	m := &s.metrics
	return m.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		census := s.roster.census()
		for status, n := range map[swim.Status]int{swim.Alive: census.alive, swim.Suspect: census.suspect, swim.Dead: census.dead} {
			o.ObserveInt64(m.members, int64(n), metric.WithAttributes(attribute.Stringer("status", status)))
		}
		o.ObserveInt64(m.health, int64(s.roster.localHealth()))
		held := s.rings.current()
		o.ObserveInt64(m.ringVersion, int64(held.stamp.GetVersion()))
		o.ObserveInt64(m.vnodes, int64(len(held.message.GetVnodes())))
		return nil
	}, m.members, m.health, m.ringVersion, m.vnodes)
}
