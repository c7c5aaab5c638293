package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func groupDescribeCommand(f *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "describe TOPIC GROUP",
		Short:   "Show a group's members, its lag, and the record that it is stuck on",
		Example: "  braid group describe orders billing",
		Args:    cobra.ExactArgs(2),
		RunE: f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
			described, err := c.DescribeGroup(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return f.print(cmd, described, func(t *table) { groupRows(t, described) })
		}),
	}
}

func groupRows(t *table, described *logv1.DescribeGroupResponse) {
	g := described.GetGroup()
	t.row("Group", g.GetName())
	t.row("Topic", g.GetTopic())
	t.row("Members", cmp.Or(strings.Join(g.GetMembers(), ", "), "none"))
	t.row("Cursor", g.GetCursor())
	if g.GetExpired() {
		t.line("\nRetention has removed records that the group had not committed. To go on with the %s kept:", countRecords(g.GetLagRecords()))
		t.line("  braid group reset %s %s --to start", g.GetTopic(), g.GetName())
		return
	}
	t.row("Lag", fmt.Sprintf("%s, %.1f seconds", describeLag(g), described.GetLag().AsDuration().Seconds()))
	t.line("")
	t.row("RANGE", "MEMBER", "COMMITTED", "LAG", "NEXT RECORD APPENDED")
	for _, r := range described.GetRanges() {
		member, appended := cmp.Or(r.GetMember(), "-"), "-"
		if r.GetRevoked() {
			member += " (handing over)"
		}
		if at := r.GetNext().GetAppendTime(); at != nil {
			appended = at.AsTime().Format(time.RFC3339)
		}
		t.row(r.GetRange(), member, r.GetCommitted(), r.GetLagRecords(), appended)
	}
	if stuck := described.GetStuck(); stuck.GetObstacle() != nil {
		t.line("\nStuck on %s.\nCause: %q", describeWaiting(stuck), stuck.GetObstacle().GetCause())
		t.line("To pass it: braid group skip %s %s", g.GetTopic(), g.GetName())
	} else if stuck != nil {
		t.line("\nThe oldest uncommitted record is %s.", describeWaiting(stuck))
	}
}

func describeLag(g *logv1.Group) string {
	if g.GetExpired() {
		return "passed by retention"
	}
	return countRecords(g.GetLagRecords())
}

func countRecords(count uint64) string {
	return humanize.Comma(int64(count)) + " " + english.PluralWord(int(count), "record", "")
}

func describeWaiting(w *logv1.Waiting) string {
	text := fmt.Sprintf("offset %d of range %d", w.GetOffset(), w.GetRange())
	switch {
	case w.GetAppendTime() == nil:
		return text + " (which cannot be read now)"
	case len(w.GetValue()) < int(w.GetValueBytes()):
		return fmt.Sprintf("%s (key %q, value %q... of %d bytes)", text, w.GetKey(), w.GetValue(), w.GetValueBytes())
	}
	return fmt.Sprintf("%s (key %q, value %q)", text, w.GetKey(), w.GetValue())
}
