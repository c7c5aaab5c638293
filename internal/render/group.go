package render

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// Groups lists them.
func (t *Table) Groups(groups []*logv1.Group) {
	t.Row("TOPIC", "GROUP", "MEMBERS", "LAG")
	for _, g := range groups {
		t.Row(g.GetTopic(), g.GetName(), len(g.GetMembers()), describeLag(g))
	}
}

// Group gives the members, the lag, and the record that holds the group up.
func (t *Table) Group(described *logv1.DescribeGroupResponse) {
	g := described.GetGroup()
	t.Row("Group", g.GetName())
	t.Row("Topic", g.GetTopic())
	t.Row("Members", cmp.Or(strings.Join(g.GetMembers(), ", "), "none"))
	t.Row("Cursor", g.GetCursor())
	if g.GetExpired() {
		t.Line("\nRetention has removed records that the group had not committed. To go on with the %s kept:", Records(g.GetLagRecords()))
		t.Line("  braid group reset %s %s --to start", g.GetTopic(), g.GetName())
		return
	}
	t.Row("Lag", fmt.Sprintf("%s, %.1f seconds", describeLag(g), described.GetLag().AsDuration().Seconds()))
	t.Line("")
	t.Row("RANGE", "MEMBER", "COMMITTED", "LAG", "NEXT RECORD APPENDED")
	for _, r := range described.GetRanges() {
		member, appended := cmp.Or(r.GetMember(), "-"), "-"
		if r.GetRevoked() {
			member += " (handing over)"
		}
		if at := r.GetNext().GetAppendTime(); at != nil {
			appended = at.AsTime().Format(time.RFC3339)
		}
		t.Row(r.GetRange(), member, r.GetCommitted(), r.GetLagRecords(), appended)
	}
	if stuck := described.GetStuck(); stuck.GetObstacle() != nil {
		t.Line("\nStuck on %s.\nCause: %q", Waiting(stuck), stuck.GetObstacle().GetCause())
		t.Line("To pass it: braid group skip %s %s", g.GetTopic(), g.GetName())
	} else if stuck != nil {
		t.Line("\nThe oldest uncommitted record is %s.", Waiting(stuck))
	}
}

// Reset gives the former and the new place of a group, and how to go back.
func (t *Table) Reset(res *logv1.ResetGroupResponse, dryRun bool) {
	former, g := res.GetFormer(), res.GetGroup()
	t.Row("", "LAG", "CURSOR")
	if former != nil {
		t.Row("Former", describeLag(former), former.GetCursor())
	}
	t.Row("New", describeLag(g), g.GetCursor())
	members := english.Plural(len(former.GetMembers()), "member", "")
	switch {
	case dryRun && former == nil:
		t.Line("\nNothing was changed. The reset would create group %s.", g.GetName())
	case dryRun:
		t.Line("\nNothing was changed. The reset would fence %s.", members)
	case former == nil:
		t.Line("\nCreated group %s.", g.GetName())
	case former.GetExpired():
		t.Line("\nReset group %s.", g.GetName())
	default:
		t.Line("\nReset group %s, and fenced %s. To undo it:", g.GetName(), members)
		t.Line("  braid group reset %s %s --cursor %s", g.GetTopic(), g.GetName(), former.GetCursor())
	}
}

func describeLag(g *logv1.Group) string {
	if g.GetExpired() {
		return "passed by retention"
	}
	return Records(g.GetLagRecords())
}

// Waiting names a record that a group has yet to commit.
func Waiting(w *logv1.Waiting) string {
	text := fmt.Sprintf("offset %d of range %d", w.GetOffset(), w.GetRange())
	switch {
	case w.GetAppendTime() == nil:
		return text + " (which cannot be read now)"
	case len(w.GetValue()) < int(w.GetValueBytes()):
		return fmt.Sprintf("%s (key %q, value %q... of %d bytes)", text, w.GetKey(), w.GetValue(), w.GetValueBytes())
	}
	return fmt.Sprintf("%s (key %q, value %q)", text, w.GetKey(), w.GetValue())
}
