package render

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/braid/braid/internal/operator"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
)

// Verifications gives a row to each node, or to each of its damaged copies.
func (t *Table) Verifications(results []operator.Verification) {
	t.Row("NODE", "COPIES", "CHECKED", "RESULT")
	for _, v := range results {
		if v.Error != "" {
			t.Row(v.Node, v.Copies, humanize.IBytes(v.Bytes), "not finished: "+v.Error)
		} else if len(v.Damaged) == 0 {
			t.Row(v.Node, v.Copies, humanize.IBytes(v.Bytes), "intact")
		}
		for _, d := range v.Damaged {
			t.Row(v.Node, v.Copies, humanize.IBytes(v.Bytes), fmt.Sprintf("segment %d of %s is damaged, and queued for repair", d.Segment, d.Topic))
		}
	}
}

// Stakes says what a recovery would give up.
func (t *Table) Stakes(res *rebalancerv1.RecoverResponse) {
	bySurvivor := map[string][]uint32{}
	for _, v := range res.GetVnodes() {
		bySurvivor[v.GetSurvivor()] = append(bySurvivor[v.GetSurvivor()], v.GetVnode())
	}
	if gone, ok := bySurvivor[""]; ok {
		t.Line("Vnodes %v have no replica left. All their topics are lost.", gone)
		delete(bySurvivor, "")
	}
	for _, survivor := range slices.Sorted(maps.Keys(bySurvivor)) {
		t.Row(fmt.Sprintf("Vnodes %v carry on from %s.", bySurvivor[survivor], survivor))
	}
	if len(bySurvivor) > 0 {
		t.Line("Their latest changes to topics, segments and group cursors may be lost. So may records that")
		t.Line("the remaining nodes do not hold, which can be listed only once those vnodes answer again.")
	}
	t.Losses(res)
	if len(res.GetVnodes())+len(res.GetSegments()) == 0 {
		t.Line("Nothing would be lost.")
	}
}

// Losses lists the segments that a recovery cuts short.
func (t *Table) Losses(res *rebalancerv1.RecoverResponse) {
	for i, s := range res.GetSegments() {
		if i == 0 {
			t.Row("TOPIC", "SEGMENT", "RECORDS KEPT", "RECORDS LOST")
		}
		lost := fmt.Sprint(s.GetLostRecords())
		if s.GetOpen() {
			lost = "any after those"
		}
		t.Row(s.GetTopic(), s.GetSegment(), s.GetKeptRecords(), lost)
	}
}
