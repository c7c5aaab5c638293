package coordinator

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/scaling"
)

// Demand asks that a topic have at least this many ranges, within its bounds. 0 withdraws that.
func (c *Coordinator) Demand(topic string, ranges int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.demand[topic] = ranges; ranges == 0 {
		delete(c.demand, topic)
	}
}

func (c *Coordinator) demands() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.demand)
}

// scalers holds the recent load of the watched topics, by id.
type scalers map[uint64]*scaler

type scaler struct {
	scaling.Scaler
	at   time.Time
	seen map[uint64]tip // by range
}

// tip is how far a range had come.
type tip struct{ segment, bytes uint64 }

// observe turns the growth of each active range since the last time into a rate.
func (s *scaler) observe(topic *metadata.Topic, survey survey, now time.Time) []scaling.Range {
	var ranges []scaling.Range
	seen := map[uint64]tip{}
	for _, r := range topic.Active() {
		before, known := s.seen[r.GetId()]
		latest, grown := before, uint64(0)
		for _, segment := range slices.Backward(r.Segments) {
			if segment.GetNumber() < before.segment || !known && latest != before {
				break
			}
			size := survey.bytes(topic, segment)
			if grown += size; segment.GetNumber() == before.segment {
				grown -= min(size, before.bytes)
			}
			if segment.GetNumber() >= latest.segment {
				latest = tip{segment.GetNumber(), size}
			}
		}
		observed := scaling.Range{ID: r.GetId(), Span: r.Span(), Samples: survey.of(topic, r.Unsealed()).GetSamples()}
		if known {
			observed.BytesPerSecond = float64(grown) / now.Sub(s.at).Seconds()
		}
		ranges, seen[r.GetId()] = append(ranges, observed), latest
	}
	s.at, s.seen = now, seen
	return ranges
}

type reshapeKey rangeKey

// scale splits and merges the ranges that call for it, and returns what it has to remember.
func (c *Coordinator) scale(before scalers, topics []*metadata.Topic, survey survey) scalers {
	after, demands, now := scalers{}, c.demands(), time.Now()
	for _, topic := range topics {
		s := before[topic.ID()]
		if s == nil {
			s = &scaler{}
		}
		if after[topic.ID()] = s; now.Sub(s.at) < watchEvery/2 { // too short a time to give a rate
			continue
		}
		most := int(topic.Settings().GetMaxRanges())
		least := min(most, max(int(topic.Settings().GetMinRanges()), demands[topic.Name()]))
		plan := s.Decide(c.service.Scaling, now, s.observe(topic, survey, now), least, most)
		c.reshapeAll(topic, plan.Split, (*Coordinator).split)
		c.reshapeAll(topic, plan.Merge, (*Coordinator).merge)
	}
	return after
}

func (c *Coordinator) reshapeAll(topic *metadata.Topic, ranges []uint64, reshape reshaper) {
	for _, id := range ranges {
		c.background(reshapeKey{topic.ID(), id}, "reshape a topic", func(ctx context.Context) error {
			_, err := reshape(c, ctx, topic, id, "")
			return err
		})
	}
}
