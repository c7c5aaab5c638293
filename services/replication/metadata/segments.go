package metadata

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/record"
)

// lostOffsets is more records than a segment can hold. After a forced seal the range goes on
// that far ahead, so that a cursor inside the lost tail skips no new record.
const lostOffsets = 1 << 32

func (d *draft) open(cmd *replicationv1.OpenSegment) error {
	i, ok := d.rangeIndex(cmd.GetRange())
	if !ok || d.Ranges[i].GetClosed() || d.Ranges[i].Unsealed() != nil {
		return stale("range %d is closed or has an unsealed segment", cmd.GetRange())
	}
	r := d.editRange(i)
	d.lastSegment++
	segment := &logv1.Segment{
		Number: d.lastSegment, Range: r.GetId(), State: logv1.SegmentState_SEGMENT_STATE_OPEN,
		Base: r.GetEnd(), End: r.GetEnd(), Boot: cmd.GetBoot(), OpenTime: cmd.GetTime(),
	}
	d.assign(segment, cmd.GetNodes())
	r.Segments = append(r.Segments, segment)
	return nil
}

func (d *draft) assign(segment *logv1.Segment, nodes []string) {
	for _, node := range nodes {
		if Replica(segment, node) == nil {
			segment.Replicas = append(segment.Replicas, &logv1.Replica{Node: node, Assigned: d.Version})
		}
	}
}

func (d *draft) beginSeal(number uint64) error {
	_, segment, err := d.editSegment(number)
	if err == nil && !Sealed(segment) {
		segment.State = logv1.SegmentState_SEGMENT_STATE_SEALING
	}
	return err
}

func (d *draft) seal(cmd *replicationv1.SealSegment) error {
	r, segment, err := d.editSegment(cmd.GetSegment())
	if err != nil || Sealed(segment) {
		return err
	}
	extent := cmd.GetExtent()
	if extent.GetEnd() < segment.GetBase() {
		return stale("segment %d cannot end at %d, before its base", segment.GetNumber(), extent.GetEnd())
	}
	if r.Ledger, err = extendLedger(r.Ledger, extent.GetLedger(), segment.GetNumber()); err != nil {
		return err
	}
	r.End, r.LastTime = extent.GetEnd(), max(r.LastTime, extent.GetLastTime())
	segment.State, segment.End, segment.Bytes = logv1.SegmentState_SEGMENT_STATE_SEALED, extent.GetEnd(), extent.GetBytes()
	segment.LastTime = timestamppb.New(time.Unix(0, r.LastTime))
	d.dropSegments(empty)
	if cmd.GetForced() {
		return d.succeed([]uint64{r.GetId()}, lostOffsets, r.Span())
	}
	return nil
}

func (d *draft) abandonTail(cmd *replicationv1.AbandonTail) error {
	_, segment, err := d.editSegment(cmd.GetSegment())
	if err == nil && Sealed(segment) {
		segment.End = min(segment.GetEnd(), max(segment.GetBase(), cmd.GetEnd()))
		d.dropSegments(empty)
	}
	return err
}

func empty(s *logv1.Segment) bool { return Sealed(s) && s.GetEnd() == s.GetBase() }

func extendLedger(before, segment []byte, number uint64) ([]byte, error) {
	ledger, err := record.DecodeLedger(before)
	if err != nil {
		return nil, err
	}
	added, err := record.DecodeLedger(segment)
	if err != nil {
		return nil, err
	}
	ledger.Absorb(added)
	ledger.Seal(number)
	return ledger.Encode(), nil
}

func (d *draft) changeReplicas(cmd *replicationv1.ChangeReplicas) error {
	_, segment, err := d.editSegment(cmd.GetSegment())
	if err != nil {
		return err
	}
	if !Sealed(segment) {
		return stale("the replicas of segment %d cannot change before it is sealed", segment.GetNumber())
	}
	d.assign(segment, cmd.GetAssign())
	for _, confirmed := range cmd.GetConfirm() {
		if replica := Replica(segment, confirmed.GetNode()); replica != nil && replica.GetAssigned() == confirmed.GetAssigned() {
			replica.Complete = true
		}
	}
	for _, node := range cmd.GetDamaged() {
		if replica := Replica(segment, node); replica != nil {
			replica.Complete = false
		}
	}
	if len(cmd.GetRemove()) == 0 {
		return nil
	}
	for _, node := range cmd.GetRemove() {
		d.removed = append(d.removed, copyKey{node, d.ID(), segment.GetNumber()})
	}
	segment.Replicas = slices.DeleteFunc(segment.Replicas, func(r *logv1.Replica) bool {
		return slices.Contains(cmd.GetRemove(), r.GetNode())
	})
	if len(segment.GetReplicas()) == 0 || !Whole(segment) {
		return stale("segment %d keeps its replicas until those that stay are complete", segment.GetNumber())
	}
	return nil
}

// expire removes old segments. Times of appending rise along every key's history, so a
// segment never goes before one that precedes it.
func (d *draft) expire(through time.Time) {
	old := func(s *logv1.Segment) bool { return Sealed(s) && !s.GetLastTime().AsTime().After(through) }
	for i, r := range d.Ranges {
		var start uint64
		for _, segment := range r.Segments {
			if old(segment) {
				start = segment.GetEnd()
			}
		}
		if start > 0 {
			d.Floor, d.editRange(i).Start = d.Floor.Raise(r.Span(), start), start
		}
	}
	d.dropSegments(old)
}

// dropSegments takes segments out of their chains and orders their copies deleted.
func (d *draft) dropSegments(doomed func(*logv1.Segment) bool) {
	for i := range d.Ranges {
		if !slices.ContainsFunc(d.Ranges[i].Segments, doomed) {
			continue
		}
		r := d.editRange(i)
		r.Segments = slices.DeleteFunc(r.Segments, func(s *logv1.Segment) bool {
			if !doomed(s) {
				return false
			}
			for _, node := range Nodes(s) {
				d.removed = append(d.removed, copyKey{node, d.ID(), s.GetNumber()})
			}
			return true
		})
	}
}
