package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

// shownSegments keeps the description of a large topic readable.
const shownSegments = 20

func topicDescribeCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "describe TOPIC",
		Short:             "Show a topic's settings, ranges and segments",
		Example:           "  braid topic describe orders\n  braid topic describe orders --segment 7",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeTopic,
	}
	number := cmd.Flags().Uint64("segment", 0, "instead ask each replica of the segment with this `number` what it holds")
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		topic, err := c.DescribeTopic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *number == 0 {
			return f.print(cmd, topic, func(t *table) { topicRows(t, topic) })
		}
		segment, err := c.DescribeSegment(cmd.Context(), args[0], *number)
		if err != nil {
			return err
		}
		return f.print(cmd, segment, func(t *table) { copyRows(t, segment, topic.GetNodeNames()) })
	})
	return cmd
}

func topicRows(t *table, d *logv1.DescribeTopicResponse) {
	settingsRows(t, d.GetTopic())
	t.row("Vnode", d.GetVnode())
	t.row("Records", humanize.Comma(int64(d.GetRecords())))
	t.row("Size", humanize.IBytes(d.GetBytes()))
	t.line("")
	segments := d.GetSegments()
	rangeRows(t, d.GetRanges(), segments)
	if len(segments) == 0 {
		return
	}
	t.line("")
	if len(segments) > shownSegments {
		t.line("The newest %d segments; -o json lists more.", shownSegments)
		segments = segments[len(segments)-shownSegments:]
	}
	segmentRows(t, segments, d.GetNodeNames())
}

func settingsRows(t *table, topic *logv1.Topic) {
	s := topic.GetSettings()
	t.row("Topic", topic.GetName())
	t.row("Created", describeTime(topic.GetCreateTime()))
	t.row("Ranges", fmt.Sprintf("%d (from %d to %d)", topic.GetRanges(), s.GetMinRanges(), s.GetMaxRanges()))
	t.row("Keeps", describeRetention(s))
	t.row("Placement", describePlacement(s.GetPlacement()))
}

// describePlacement names only what the topic sets itself.
func describePlacement(p *topologyv1.Policy) string {
	if proto.Size(p) == 0 {
		return "the cluster's policy"
	}
	var flags []string
	add := func(set bool, format string, args ...any) {
		if set {
			flags = append(flags, fmt.Sprintf(format, args...))
		}
	}
	add(p.GetReplicas() != 0, "--replicas %d", p.GetReplicas())
	add(p.GetSpreadBy() != "", "--spread-by %s", p.GetSpreadBy())
	for _, a := range p.GetRequire() {
		add(true, "--require %s=%s", a.GetKey(), a.GetValue())
	}
	add(p.GetMinDomains() != 0, "--min-domains %d", p.GetMinDomains())
	add(p.GetHard(), "--hard")
	return "the cluster's policy, with " + strings.Join(flags, " ")
}

// rangeRows counts the records of open segments in their ranges' ends.
func rangeRows(t *table, ranges []*logv1.Range, segments []*logv1.Segment) {
	ends := map[uint64]uint64{}
	for _, s := range segments {
		ends[s.GetRange()] = s.GetEnd()
	}
	t.row("RANGE", "STATE", "KEY HASHES", "SHARE", "START", "END", "PARENTS")
	for _, r := range ranges {
		state, span := "open", cursor.Span(r)
		if r.GetClosed() {
			state = "closed"
		}
		t.row(r.GetId(), state, span, fmt.Sprintf("1/%d", uint64(1)<<span.Depth()), r.GetStart(), max(r.GetEnd(), ends[r.GetId()]),
			cmp.Or(strings.Trim(fmt.Sprint(r.GetParents()), "[]"), "-"))
	}
}

func segmentRows(t *table, segments []*logv1.Segment, names map[string]string) {
	t.row("SEGMENT", "RANGE", "STATE", "BASE", "END", "SIZE", "REPLICAS")
	for _, s := range segments {
		var replicas []string
		for _, r := range s.GetReplicas() {
			name := cmp.Or(names[r.GetNode()], r.GetNode())
			if s.GetState() == logv1.SegmentState_SEGMENT_STATE_SEALED && !r.GetComplete() {
				name += " (filling)"
			}
			replicas = append(replicas, name)
		}
		state := strings.ToLower(strings.TrimPrefix(s.GetState().String(), "SEGMENT_STATE_"))
		t.row(s.GetNumber(), s.GetRange(), state, s.GetBase(), s.GetEnd(), humanize.IBytes(s.GetBytes()), strings.Join(replicas, ", "))
	}
}

func copyRows(t *table, d *logv1.DescribeSegmentResponse, names map[string]string) {
	segmentRows(t, []*logv1.Segment{d.GetSegment()}, names)
	t.line("\nCommitted up to offset %d.\n", d.GetCommit())
	t.row("NODE", "END", "SIZE", "STATE")
	for _, c := range d.GetCopies() {
		state := cmp.Or(c.GetError(), "ok")
		if c.GetDamaged() {
			state = "damaged"
		} else if c.GetFenced() {
			state = "fenced"
		}
		t.row(cmp.Or(names[c.GetNode()], c.GetNode()), c.GetEnd(), humanize.IBytes(c.GetBytes()), state)
	}
}

func describeTime(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }
