package coordinator

import (
	"context"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/services/replication/metadata"
)

const watchEvery = time.Second

// watch looks at the topics that need it, every second and whenever a node's health changes.
func (c *Coordinator) watch(ctx context.Context) {
	scalers := scalers{}
	var frozen freeze
	for {
		changed := c.service.Monitor.Changed()
		topics := c.watched()
		survey := c.survey(ctx, topics...)
		c.mu.Lock()
		c.surveyed = survey
		c.mu.Unlock()
		if len(topics) > 0 {
			c.inspect(ctx, topics, survey)
		}
		for _, topic := range topics {
			c.expire(topic, survey)
		}
		scalers = c.scale(scalers, topics, survey)
		frozen = c.tendSplit(frozen)
		if !notify.Wait(ctx, changed, watchEvery) {
			return
		}
	}
}

// watched lists the topics that need tending, and the idle ones that are in demand.
func (c *Coordinator) watched() []*metadata.Topic {
	topics := c.Machine.Tended()
	for name := range c.demands() {
		if topic, err := c.Machine.Topic(name, 0); err == nil && !topic.NeedsTending() {
			topics = append(topics, topic)
		}
	}
	return topics
}

// lastSurvey is of all open segments, as the watch last saw them.
func (c *Coordinator) lastSurvey() survey {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.surveyed
}
