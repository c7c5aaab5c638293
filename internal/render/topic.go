package render

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
)

// shownSegments keeps the description of a large topic readable.
const shownSegments = 20

// Topics lists them.
func (t *Table) Topics(topics []*logv1.Topic) {
	t.Row("NAME", "RANGES", "KEEPS", "CREATED")
	for _, topic := range topics {
		t.Row(topic.GetName(), topic.GetRanges(), Retention(topic.GetSettings()), describeTime(topic.GetCreateTime()))
	}
}

// Topic gives the settings, ranges and newest segments.
func (t *Table) Topic(d *logv1.DescribeTopicResponse) {
	t.Settings(d.GetTopic())
	t.Row("Vnode", d.GetVnode())
	t.Row("Records", humanize.Comma(int64(d.GetRecords())))
	t.Row("Size", humanize.IBytes(d.GetBytes()))
	t.Line("")
	segments := d.GetSegments()
	t.Ranges(d.GetRanges(), segments)
	if len(segments) == 0 {
		return
	}
	t.Line("")
	if len(segments) > shownSegments {
		t.Line("The newest %d segments; -o json lists more.", shownSegments)
		segments = segments[len(segments)-shownSegments:]
	}
	t.segments(segments, d.GetNodeNames())
}

// Settings gives what `topic update` can change.
func (t *Table) Settings(topic *logv1.Topic) {
	s := topic.GetSettings()
	t.Row("Topic", topic.GetName())
	t.Row("Created", describeTime(topic.GetCreateTime()))
	t.Row("Ranges", fmt.Sprintf("%d (from %d to %d)", topic.GetRanges(), s.GetMinRanges(), s.GetMaxRanges()))
	t.Row("Keeps", Retention(s))
	t.Row("Placement", describePlacement(s.GetPlacement()))
}

// Retention says what a topic keeps.
func Retention(s *logv1.TopicSettings) string {
	if s.GetImporting() {
		return "part of an import"
	}
	var limits []string
	if age := s.GetRetentionAge().AsDuration(); age != 0 {
		limits = append(limits, Age(age))
	}
	if size := s.GetRetentionBytes(); size != 0 {
		limits = append(limits, humanize.Bytes(size))
	}
	return cmp.Or(strings.Join(limits, ", "), "everything")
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

// Ranges lists them. It counts the records of open segments in their ranges' ends.
func (t *Table) Ranges(ranges []*logv1.Range, segments []*logv1.Segment) {
	ends := map[uint64]uint64{}
	for _, s := range segments {
		ends[s.GetRange()] = s.GetEnd()
	}
	t.Row("RANGE", "STATE", "KEY HASHES", "SHARE", "START", "END", "PARENTS")
	for _, r := range ranges {
		state, span := "open", cursor.Span(r)
		if r.GetClosed() {
			state = "closed"
		}
		t.Row(r.GetId(), state, span, fmt.Sprintf("1/%d", uint64(1)<<span.Depth()), r.GetStart(), max(r.GetEnd(), ends[r.GetId()]),
			cmp.Or(strings.Trim(fmt.Sprint(r.GetParents()), "[]"), "-"))
	}
}

func (t *Table) segments(segments []*logv1.Segment, names map[string]string) {
	t.Row("SEGMENT", "RANGE", "STATE", "BASE", "END", "SIZE", "REPLICAS")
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
		t.Row(s.GetNumber(), s.GetRange(), state, s.GetBase(), s.GetEnd(), humanize.IBytes(s.GetBytes()), strings.Join(replicas, ", "))
	}
}

// Copies gives what each replica says of a segment.
func (t *Table) Copies(d *logv1.DescribeSegmentResponse, names map[string]string) {
	t.segments([]*logv1.Segment{d.GetSegment()}, names)
	t.Line("\nCommitted up to offset %d.\n", d.GetCommit())
	t.Row("NODE", "END", "SIZE", "STATE")
	for _, c := range d.GetCopies() {
		state := cmp.Or(c.GetError(), "ok")
		if c.GetDamaged() {
			state = "damaged"
		} else if c.GetFenced() {
			state = "fenced"
		}
		t.Row(cmp.Or(names[c.GetNode()], c.GetNode()), c.GetEnd(), humanize.IBytes(c.GetBytes()), state)
	}
}
