package metadata

import (
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
)

// draft is a topic's next version in the making. It shares its parts with the previous one,
// so a change goes through editRange or editSegment, and a refused command is just dropped.
type draft struct {
	Topic
	removed []copyKey
}

func (t *Topic) draft() *draft {
	d := &draft{Topic: *t}
	d.Info, d.Ranges = proto.CloneOf(t.Info), slices.Clone(t.Ranges)
	d.Version++
	return d
}

func (d *draft) apply(cmd *replicationv1.Command) error {
	switch change := cmd.GetChange().(type) {
	case *replicationv1.Command_UpdateTopic:
		return d.update(change.UpdateTopic)
	case *replicationv1.Command_DeleteTopic:
		d.dropSegments(func(*logv1.Segment) bool { return true })
		return nil
	case *replicationv1.Command_SplitRange:
		return d.split(change.SplitRange)
	case *replicationv1.Command_MergeRanges:
		return d.merge(change.MergeRanges)
	case *replicationv1.Command_OpenSegment:
		return d.open(change.OpenSegment)
	case *replicationv1.Command_BeginSeal:
		return d.beginSeal(change.BeginSeal)
	case *replicationv1.Command_SealSegment:
		return d.seal(change.SealSegment)
	case *replicationv1.Command_ChangeReplicas:
		return d.changeReplicas(change.ChangeReplicas)
	case *replicationv1.Command_Expire:
		d.expire(change.Expire.AsTime())
		return nil
	case *replicationv1.Command_AbandonTail:
		return d.abandonTail(change.AbandonTail)
	case *replicationv1.Command_Group:
		return d.applyToGroup(change.Group)
	default:
		return errUnknownCommand
	}
}

var errUnknownCommand = connect.NewError(connect.CodeInvalidArgument, "the command changes nothing that it names")

// finish forgets the closed ranges that hold nothing: cursors do not need them.
func (d *draft) finish() *Topic {
	d.Ranges = slices.DeleteFunc(d.Ranges, func(r Range) bool { return r.GetClosed() && len(r.Segments) == 0 })
	d.Info.Ranges = uint32(len(d.Active()))
	topic := d.Topic
	return &topic
}

func (d *draft) editRange(i int) *Range {
	r := &d.Ranges[i]
	r.Range, r.Segments = proto.CloneOf(r.Range), slices.Clone(r.Segments)
	return r
}

func (d *draft) editSegment(number uint64) (*Range, *logv1.Segment, error) {
	inRanges, i, ok := d.segmentIndex(number)
	if !ok {
		return nil, nil, stale("segment %d is gone", number)
	}
	r := d.editRange(inRanges)
	r.Segments[i] = proto.CloneOf(r.Segments[i])
	return r, r.Segments[i], nil
}

// stale refuses a command that was made for an earlier state. Its proposer looks again.
func stale(format string, args ...any) error {
	return connect.Errorf(connect.CodeUnavailable, format, args...)
}
