package schedule

import (
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/test/workload"
)

// The topics that every run writes and reads. MainTopic keeps everything, and ExpiringTopic may be
// given a retention.
const (
	MainTopic     = "main"
	ExpiringTopic = "expiring"
)

func (w *World) startLoad(rng *rand.Rand) {
	w.CreateTopic(MainTopic, 1+rng.Uint32N(2))
	w.CreateTopic(ExpiringTopic, 1)
	w.Produce(MainTopic, 4)
	w.Load.Start(workload.Mix{Topic: MainTopic, Producers: 1, PlainProducers: 1, Tailers: 1, Scanners: 1, Pause: 100 * time.Millisecond})
	w.Load.Start(workload.Mix{Topic: ExpiringTopic, Producers: 1, Tailers: 1, Pause: 400 * time.Millisecond})
	w.Load.StartAdmins(2, 400*time.Millisecond)
}

// topicOperations ignore their errors: a refusal is as good an outcome as any, and the
// checker judges what the readers make of a success.
func topicOperations() []Operation {
	return []Operation{
		{"split a range", 4, func(t *Turn) {
			_, err := t.Topics().SplitRange(t.Ctx, &logv1.SplitRangeRequest{Topic: t.AnyTopic()})
			t.Notef("split: %v", err)
		}},
		{"merge two ranges", 4, func(t *Turn) {
			_, err := t.Topics().MergeRanges(t.Ctx, &logv1.MergeRangesRequest{Topic: t.AnyTopic()})
			t.Notef("merge: %v", err)
		}},
		{"set a retention", 1, func(t *Turn) {
			age := between(t.Rand, time.Second, 4*time.Second)
			t.History.AllowExpiry(ExpiringTopic, age)
			_, err := t.Topics().UpdateTopic(t.Ctx, &logv1.UpdateTopicRequest{
				Name: ExpiringTopic, Settings: &logv1.TopicSettings{RetentionAge: durationpb.New(age)},
			})
			t.Notef("keep %s for %s: %v", ExpiringTopic, age, err)
		}},
		{"create, fill and delete a topic", 2, func(t *Turn) { t.Notef("short-lived topic: %v", t.Load.UseAndDelete(t.Ctx)) }},
	}
}

// AnyTopic picks one of the topics that are being written.
func (t *Turn) AnyTopic() string { return pick(t.Rand, []string{MainTopic, MainTopic, ExpiringTopic}) }
