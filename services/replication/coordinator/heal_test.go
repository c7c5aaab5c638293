package coordinator

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func TestASegmentIsHeldUnfillableOnlyWhileItAwaitsAFill(t *testing.T) {
	var c Coordinator
	waiting, deleted := &logv1.Segment{Number: 1}, &logv1.Segment{Number: 2}
	topic := topicOf(waiting)
	c.unfillable.Store(keyOf(topic, waiting), true)
	c.unfillable.Store(keyOf(topic, deleted), true)
	c.forgetFilled(map[string][]fill{"a": {{topic: topic, segment: waiting}}})
	require.Equal(t, map[any]any{keyOf(topic, waiting): true}, maps.Collect(c.unfillable.Range))
}
