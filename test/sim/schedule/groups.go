package schedule

import (
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/test/workload"
)

// progressTimeout is short enough for an outage of a member to outlast it.
const progressTimeout = time.Second

// groupOperations change the members of a group that reads MainTopic, if the run has one. One
// member is always there, so by the end the group must have handled every record, each key's in order.
func (w *World) groupOperations() []Operation {
	if w.group == nil {
		return nil
	}
	visit := func(end func(*Turn, *workload.Member)) func(*Turn) {
		return func(t *Turn) {
			if m := t.join(t.Rand); m != nil {
				t.Outage()
				end(t, m)
			}
		}
	}
	return []Operation{
		{"a member joins and leaves", 2, visit(func(_ *Turn, m *workload.Member) { m.Leave() })},
		{"a member joins and is killed", 2, visit(func(_ *Turn, m *workload.Member) { m.Kill() })},
		{"a member stalls", 1, func(t *Turn) { t.member.Stall(3 * progressTimeout) }},
		{"rewind the group", 1, func(t *Turn) {
			_, err := t.Load.Client.ResetGroup(t.Ctx, MainTopic, t.group.Name, client.Start())
			t.Notef("rewind: %v", err)
		}},
	}
}

func (w *World) startGroup(rng *rand.Rand) {
	w.group = w.Load.NewGroup(MainTopic, "readers")
	w.member = w.join(rng)
}

func (w *World) join(rng *rand.Rand) *workload.Member {
	cfg := client.MemberConfig{ProgressTimeout: progressTimeout, MaxUncommitted: pick(rng, []int{8, 1000})}
	m, err := w.group.Join(cfg, pick(rng, []time.Duration{0, 5 * time.Millisecond}))
	assert.NoError(w.T, err)
	return m
}
