package coordinator

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/replication/metadata"
)

func TestHowSafeASegmentIsCounted(t *testing.T) {
	const open, sealed = logv1.SegmentState_SEGMENT_STATE_OPEN, logv1.SegmentState_SEGMENT_STATE_SEALED
	type count struct {
		underReplicated, unavailable uint64
		indispensable                string
	}
	for name, c := range map[string]struct {
		segment *logv1.Segment
		down    string
		want    count
	}{
		"whole":                       {segmentOn(sealed, "ABC"), "", count{}},
		"down to one copy":            {segmentOn(sealed, "ABc"), "b", count{1, 0, "a"}},
		"its only whole copy is down": {segmentOn(sealed, "Abc"), "a", count{1, 1, "abc"}},
		"sealed, and unconfirmed":     {segmentOn(sealed, "abc"), "", count{1, 0, ""}},
		"open on a bare quorum":       {segmentOn(open, "abc"), "c", count{1, 0, "ab"}},
		"open with no quorum":         {segmentOn(open, "abc"), "bc", count{1, 1, "abc"}},
	} {
		report := &replicationv1.ReportVnodeResponse{Nodes: map[string]*replicationv1.NodeLoad{}}
		up := func(n node) bool { return !strings.Contains(c.down, n.ID) }
		tally{report, newScene("abc").cluster, up}.add(c.segment, placement.Policy{Replicas: 3}, 0, false)
		got := count{report.GetUnderReplicated(), report.GetUnavailable(), ""}
		for _, id := range metadata.Nodes(c.segment) {
			got.indispensable += strings.Repeat(id, int(report.GetNodes()[id].GetIndispensable()))
		}
		require.Equal(t, c.want, got, name)
	}
}
