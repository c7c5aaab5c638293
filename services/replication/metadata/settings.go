package metadata

import (
	"cmp"
	"regexp"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// Bounds on a topic's number of ranges.
const (
	DefaultMaxRanges = 64
	MaxRanges        = 1024
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,248}$`)

// ValidateName checks the name of a topic or a group; kind says which.
func ValidateName(kind, name string) error {
	if namePattern.MatchString(name) {
		return nil
	}
	return connect.Errorf(connect.CodeInvalidArgument,
		"%.80q is not a valid %s name; use 1 to 249 ASCII letters, digits, dots, underscores and hyphens, and do not begin with a dot or hyphen",
		name, kind)
}

func newTopic(info *logv1.Topic) (*Topic, error) {
	if err := ValidateName("topic", info.GetName()); err != nil {
		return nil, err
	}
	d := &draft{Info: info, Version: 1}
	given := info.GetSettings()
	info.Settings = &logv1.TopicSettings{MinRanges: proto.Uint32(1), MaxRanges: proto.Uint32(DefaultMaxRanges)}
	if err := d.update(given); err != nil {
		return nil, err
	}
	for _, span := range keyspace.Tile(int(d.Settings().GetMinRanges())) {
		d.addRange(span, Range{})
	}
	return d.finish(), nil
}

func (d *draft) update(given *logv1.TopicSettings) error {
	if given == nil {
		return nil
	}
	s := d.Settings()
	s.MinRanges = cmp.Or(given.MinRanges, s.MinRanges)
	s.MaxRanges = cmp.Or(given.MaxRanges, new(max(s.GetMaxRanges(), min(s.GetMinRanges(), MaxRanges))))
	s.RetentionAge = cmp.Or(given.RetentionAge, s.RetentionAge)
	s.RetentionBytes = cmp.Or(given.RetentionBytes, s.RetentionBytes)
	s.Placement = cmp.Or(given.Placement, s.Placement)
	s.Importing = cmp.Or(given.Importing, s.Importing)
	if !s.GetImporting() {
		s.Importing = nil
	}
	switch {
	case s.GetMinRanges() < 1 || s.GetMinRanges() > s.GetMaxRanges() || s.GetMaxRanges() > MaxRanges:
		return connect.Errorf(connect.CodeInvalidArgument,
			"a topic cannot have at least %d and at most %d ranges; choose bounds in order, from 1 to %d", s.GetMinRanges(), s.GetMaxRanges(), MaxRanges)
	case s.GetRetentionAge().AsDuration() < 0:
		return connect.Errorf(connect.CodeInvalidArgument,
			"retention age %s is negative; use 0 to keep everything", s.GetRetentionAge().AsDuration())
	}
	return nil
}
