package check

import (
	"fmt"
	"strings"
)

// Kind is a guarantee that can be broken.
type Kind string

// The kinds of violation.
const (
	// Lost: an acknowledged record is missing from the final read.
	Lost Kind = "lost"
	// Skipped: a reader passed over a record, or was told of the end before it had one.
	Skipped Kind = "skipped"
	// Duplicated: a reader got a record twice.
	Duplicated Kind = "duplicated"
	// Reordered: a key's records came in another order than they were written, or than others read.
	Reordered Kind = "reordered"
	// Uncommitted: a record was read, and is missing from the final read.
	Uncommitted Kind = "uncommitted but read"
	// Invented: a record was read that nobody wrote, or whose write was refused.
	Invented Kind = "invented"
	// UnequalCopies: the copies of a sealed segment differ, or do not end where it does.
	UnequalCopies Kind = "unequal copies"
	// NotLinearizable: no order of the calls on a topic name explains their answers.
	NotLinearizable Kind = "not linearizable"
	// Unverified: a topic was written and has no final read.
	Unverified Kind = "unverified"
)

// Violation is one broken guarantee.
type Violation struct {
	Kind   Kind
	Detail string
}

// Violations is the verdict on a history.
type Violations []Violation

func (v *Violations) addf(kind Kind, format string, args ...any) {
	*v = append(*v, Violation{kind, fmt.Sprintf(format, args...)})
}

// String lists the first few violations of each kind.
func (v Violations) String() string {
	const shown = 3
	var text strings.Builder
	counts := map[Kind]int{}
	for _, violation := range v {
		if counts[violation.Kind]++; counts[violation.Kind] <= shown {
			fmt.Fprintf(&text, "%s: %s\n", violation.Kind, violation.Detail)
		}
	}
	fmt.Fprintf(&text, "in all: %v", counts)
	return text.String()
}

// Check judges the history.
func (h *History) Check() Violations {
	h.mu.Lock()
	defer h.mu.Unlock()
	var found Violations
	checkRecords(&h.log, &found)
	checkCopies(h.log.Copies, &found)
	checkTopicOps(h.log.TopicOps, &found)
	return found
}

func checkCopies(copies []Copy, found *Violations) {
	type segment struct {
		topic  string
		number uint64
	}
	first := map[segment]Copy{}
	for _, c := range copies {
		other, seen := first[segment{c.Topic, c.Segment}]
		switch {
		case c.End != c.SealedEnd:
			found.addf(UnequalCopies, "%s segment %d was sealed at %d and ends at %d on %s", c.Topic, c.Segment, c.SealedEnd, c.End, c.Node)
		case !seen:
			first[segment{c.Topic, c.Segment}] = c
		case c.Digest != other.Digest:
			found.addf(UnequalCopies, "%s segment %d differs between %s and %s", c.Topic, c.Segment, other.Node, c.Node)
		}
	}
}
