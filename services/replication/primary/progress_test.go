package primary

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/pkg/quorum"
)

func TestASegmentIsStalledOnlyWhileTooFewOfItsNodesMakeProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, err := quorum.NewTracker([]string{"a", "b", "c"})
		require.NoError(t, err)
		owing := func() copyProgress { return copyProgress{moved: time.Now(), active: &activity{}} }
		b, c := &feed{copyProgress: owing()}, &feed{copyProgress: owing()}
		l := &lead{tracker: tracker, end: 1, own: owing(), feeds: []*feed{b, c}, waiting: []waiter{{end: 1, since: time.Now()}}}
		stalled := func() time.Duration { return l.progress().GetStalled().AsDuration() }

		l.own.reach(1)
		time.Sleep(5 * time.Second)
		require.Equal(t, 5*time.Second, stalled())

		b.active.note(time.Now())
		time.Sleep(time.Second)
		require.Equal(t, time.Second, stalled(), "b has synced another segment, and will come to this one")
		require.True(t, l.progress().GetLagging())

		time.Sleep(longestQueue)
		b.active.note(time.Now())
		require.Equal(t, 6*time.Second, stalled(), "no queue is that long")

		b.refused = true
		require.Equal(t, longestQueue+6*time.Second, stalled(), "b will never come to it")
	})
}
