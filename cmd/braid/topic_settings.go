package main

import (
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/placement"
)

// topicFlags are a topic's settings.
type topicFlags struct {
	flags                *pflag.FlagSet
	minRanges, maxRanges uint32
	age                  age
	bytes                byteSize
	policy               *policyFlags
}

func addTopicFlags(cmd *cobra.Command) *topicFlags {
	f := &topicFlags{flags: cmd.Flags(), policy: addPolicyFlags(cmd, placement.Policy{})}
	f.flags.Uint32Var(&f.minRanges, "ranges", 0, "the initial and least number of ranges (1 in a new topic)")
	f.flags.Uint32Var(&f.maxRanges, "max-ranges", 0, "the most ranges that the topic may grow to (64 in a new topic)")
	f.flags.Var(&f.age, "retention-age", "remove records older than this, such as 36h or 7d (0 keeps everything)")
	f.flags.Var(&f.bytes, "retention-bytes", "remove the oldest records beyond this size, such as 500GB (0 keeps everything)")
	return f
}

// settings holds the flags that were given. Placement flags change the topic's present policy.
func (f *topicFlags) settings(present *topologyv1.Policy) *logv1.TopicSettings {
	s := &logv1.TopicSettings{}
	if f.flags.Changed("ranges") {
		s.MinRanges = &f.minRanges
	}
	if f.flags.Changed("max-ranges") {
		s.MaxRanges = &f.maxRanges
	}
	if f.flags.Changed("retention-age") {
		s.RetentionAge = durationpb.New(time.Duration(f.age))
	}
	if f.flags.Changed("retention-bytes") {
		s.RetentionBytes = new(uint64(f.bytes))
	}
	if change := f.policy.change(); change != nil {
		s.Placement = placement.PolicyFromProto(present).With(change).Proto()
	}
	return s
}

// keepsLess reports whether change lets retention remove records that present keeps.
func keepsLess(change, present *logv1.TopicSettings) bool {
	tighter := func(next, now uint64) bool { return next != 0 && (now == 0 || next < now) }
	return tighter(change.GetRetentionBytes(), present.GetRetentionBytes()) ||
		tighter(uint64(change.GetRetentionAge().AsDuration()), uint64(present.GetRetentionAge().AsDuration()))
}
