package metadata_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	pb "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/services/replication/metadata"
)

// vnode drives a machine with commands about the topic "t".
type vnode struct {
	*metadata.Machine
	t     *testing.T
	clock int64
}

func newVnode(t *testing.T, dormant bool) *vnode {
	v := &vnode{Machine: metadata.New(), t: t}
	require.NoError(t, v.Restore(metadata.Genesis(keyspace.All(), dormant)))
	return v
}

func withTopic(t *testing.T) *vnode {
	v := newVnode(t, false)
	v.must(create("t"))
	return v
}

func create(name string) *pb.Command {
	return &pb.Command{Topic: name, Change: &pb.Command_CreateTopic{CreateTopic: &logv1.Topic{Name: name, Id: 1}}}
}

func (v *vnode) try(cmd *pb.Command) error {
	data, err := proto.Marshal(cmd)
	require.NoError(v.t, err)
	return v.Apply(data).(metadata.Result).Err
}

func (v *vnode) must(cmd *pb.Command) {
	v.t.Helper()
	require.NoError(v.t, v.try(cmd))
}

func (v *vnode) topic() *metadata.Topic {
	topic, err := v.Topic("t", 0)
	require.NoError(v.t, err)
	return topic
}

func (v *vnode) open(id uint64) uint64 {
	number := v.topic().NextSegment()
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_OpenSegment{OpenSegment: &pb.OpenSegment{Range: id, Nodes: []string{"a", "b", "c"}}}})
	return number
}

func (v *vnode) seal(segment, end uint64, forced bool) {
	v.clock++
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_SealSegment{
		SealSegment: &pb.SealSegment{Segment: segment, Extent: &pb.Extent{End: end, LastTime: v.clock}, Forced: forced},
	}})
}

func change(c *pb.ChangeReplicas) *pb.Command {
	return &pb.Command{Topic: "t", Change: &pb.Command_ChangeReplicas{ChangeReplicas: c}}
}

func TestASealedEndNeverChanges(t *testing.T) {
	v := withTopic(t)
	segment := v.open(1)
	require.Error(t, v.try(&pb.Command{Topic: "t", Change: &pb.Command_SplitRange{SplitRange: 1}}), "split under an open segment")
	require.Error(t, v.try(change(&pb.ChangeReplicas{Segment: segment, Assign: []string{"d"}})), "new replica of an open segment")
	v.seal(segment, 10, false)
	v.seal(segment, 20, false)
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_BeginSeal{BeginSeal: segment}})
	require.True(t, metadata.Sealed(v.topic().Segment(segment)))
	require.EqualValues(t, 10, v.topic().Segment(segment).GetEnd())
	next := v.open(1)
	require.EqualValues(t, 10, v.topic().Segment(next).GetBase())
}

func TestACopyIsRemovedOnlyOnceTheOthersAreCompleteAndIsRememberedUntilConfirmed(t *testing.T) {
	v := withTopic(t)
	segment := v.open(1)
	v.seal(segment, 10, false)
	v.must(change(&pb.ChangeReplicas{Segment: segment, Assign: []string{"d"}, Confirm: v.topic().Segment(segment).GetReplicas()}))
	require.Error(t, v.try(change(&pb.ChangeReplicas{Segment: segment, Remove: []string{"a"}})))
	require.Empty(t, v.Removals(10))

	assigned := v.topic().Segment(segment).GetReplicas()
	v.must(change(&pb.ChangeReplicas{Segment: segment, Confirm: assigned, Remove: []string{"a"}}))
	require.Empty(t, v.Tended())
	first := v.Removals(10)
	require.Len(t, first, 1)
	require.Greater(t, first[0].GetVersion(), assigned[0].GetAssigned())
	require.Equal(t, segment, first[0].GetHorizon(), "the segment lives on elsewhere")

	v.must(change(&pb.ChangeReplicas{Segment: segment, Assign: []string{"a"}, Confirm: assigned}))
	require.False(t, metadata.Whole(v.topic().Segment(segment)), "a confirmation of the earlier assignment")
	v.must(&pb.Command{Topic: "t", Change: &pb.Command_DeleteTopic{DeleteTopic: true}})
	v.must(&pb.Command{Change: &pb.Command_ConfirmRemovals{ConfirmRemovals: &pb.Removals{Removals: first}}})
	require.Len(t, v.Removals(10), 4)
	require.Equal(t, segment+1, v.Removals(10)[0].GetHorizon())
}

func TestARetriedRequestTakesEffectOnce(t *testing.T) {
	v := withTopic(t)
	remove := &pb.Command{Request: "r", Topic: "t", Change: &pb.Command_DeleteTopic{DeleteTopic: true}}
	v.must(remove)
	v.must(create("t"))
	v.must(remove)
	require.Equal(t, connect.CodeAlreadyExists, connect.CodeOf(v.try(create("t"))))
}

func TestAPageHoldsTheNamesWithItsPrefixThatFollowItsToken(t *testing.T) {
	v := newVnode(t, false)
	for _, name := range []string{"c", "b2", "a", "b", "b1"} {
		v.must(create(name))
	}
	page := func(prefix, after string, limit int) (names []string) {
		topics, err := v.Page(keyspace.All(), prefix, after, limit)
		require.NoError(t, err)
		for _, topic := range topics {
			names = append(names, topic.GetName())
		}
		return names
	}
	require.Equal(t, []string{"a", "b"}, page("", "", 2))
	require.Equal(t, []string{"b", "b1", "b2"}, page("b", "a", 9))
	require.Equal(t, []string{"b1", "b2"}, page("b", "b", 9))
	require.Empty(t, page("b", "b2", 9))
}

func TestACursorInALostTailSkipsNoNewRecord(t *testing.T) {
	v := withTopic(t)
	segment := v.open(1)
	ahead := v.topic().Start().Advance(v.topic().Ranges[0].Range, 50)
	v.seal(segment, 10, true)
	successor := v.topic().Active()[0]
	stretches, err := v.topic().Frontier(ahead)
	require.NoError(t, err)
	require.Len(t, stretches, 1)
	require.Equal(t, successor.GetStart(), stretches[0].GetOffset())
}

func TestAVnodeSplitIsDecidedOnceAndLeavesEachTopicOneOwner(t *testing.T) {
	source, target := newVnode(t, false), newVnode(t, true)
	for i := range 20 {
		source.must(create(fmt.Sprint("t", i)))
	}
	freeze := func(target uint32) *pb.Command {
		return &pb.Command{Change: &pb.Command_FreezeArc{FreezeArc: &pb.VnodeSplit{Target: target, Token: 1 << 63}}}
	}
	source.must(&pb.Command{Change: &pb.Command_AbortSplit{AbortSplit: 2}})
	source.must(freeze(2))
	require.Nil(t, source.Split(), "a freeze that arrives after its abort")

	source.must(freeze(3))
	for _, part := range source.FrozenParts(3) {
		target.must(&pb.Command{Change: &pb.Command_Install{Install: part}})
	}
	moving := target.Topics()
	require.NotEmpty(t, moving)
	for _, v := range []*vnode{source, target} {
		err := v.try(&pb.Command{Topic: moving[0].Name(), Change: &pb.Command_DeleteTopic{DeleteTopic: true}})
		require.Equal(t, logv1.Reason_REASON_MOVING, fault.Reason(err))
	}
	source.must(&pb.Command{Change: &pb.Command_ReleaseArc{ReleaseArc: 3}})
	source.must(&pb.Command{Change: &pb.Command_AbortSplit{AbortSplit: 3}})
	target.must(&pb.Command{Change: &pb.Command_Activate{Activate: true}})
	require.True(t, source.Released(3))
	for i := range 20 {
		_, inSource := source.Topic(fmt.Sprint("t", i), 0)
		_, inTarget := target.Topic(fmt.Sprint("t", i), 0)
		require.NotEqual(t, inSource == nil, inTarget == nil)
	}
}

// history is what was written to each of 16 keys, and what one reader has read of it.
type history struct {
	*vnode
	random  *rand.Rand
	keys    map[[2]uint64]int // by range and offset
	written [16][][2]uint64
	read    [16]int
	times   map[[2]uint64]int64
	expired int64
	cursor  cursor.Cursor
}

func (h *history) write(r metadata.Range) {
	segment, end := h.open(r.GetId()), r.GetEnd()
	for range h.random.IntN(12) {
		if key := h.random.IntN(16); r.Span().Contains(uint64(key) << 60) {
			at := [2]uint64{r.GetId(), end}
			h.keys[at], h.times[at], h.written[key], end = key, h.clock+1, append(h.written[key], at), end+1
		}
	}
	h.seal(segment, end, false)
}

// step reads one record, and reports false at the end or once the cursor has expired.
func (h *history) step() bool {
	missed := false
	for key, records := range h.written {
		missed = missed || h.read[key] < len(records) && h.times[records[h.read[key]]] <= h.expired
	}
	position, err := h.topic().ParseCursor(h.cursor.String())
	require.NoError(h.t, err)
	stretches, err := h.topic().Frontier(position)
	require.Equal(h.t, missed, fault.Reason(err) == logv1.Reason_REASON_CURSOR_EXPIRED, "error %v", err)
	for _, i := range h.random.Perm(len(stretches)) {
		if s := stretches[i]; len(s.GetSegments()) > 0 {
			at := [2]uint64{s.GetRange().GetId(), s.GetOffset()}
			key := h.keys[at]
			require.Equal(h.t, h.written[key][h.read[key]], at)
			h.read[key]++
			h.cursor = h.cursor.Advance(s.GetRange(), s.GetOffset()+1)
			return true
		}
	}
	for key := range h.written {
		require.True(h.t, missed || h.read[key] == len(h.written[key]), "key %d has records left", key)
	}
	return false
}

func TestACursorFollowsEachKeyThroughAnyHistoryAndExpiresOnlyIfItMissedSomething(t *testing.T) {
	for seed := range uint64(150) {
		h := &history{vnode: withTopic(t), random: rand.New(rand.NewPCG(seed, 0)), keys: map[[2]uint64]int{}, times: map[[2]uint64]int64{}}
		h.cursor = h.topic().Start()
		for range 80 {
			active := h.topic().Active()
			switch r, action := active[h.random.IntN(len(active))], h.random.IntN(20); {
			case action < 6:
				h.write(r)
			case action < 9 && r.Span().Depth() < 4:
				h.must(&pb.Command{Topic: "t", Change: &pb.Command_SplitRange{SplitRange: r.GetId()}})
			case action < 12:
				_, refusal := h.topic().CanMerge(r.GetId())
				require.Equal(t, refusal, h.try(&pb.Command{Topic: "t", Change: &pb.Command_MergeRanges{MergeRanges: r.GetId()}}))
			case action < 13:
				h.expired = max(h.expired, h.clock-h.random.Int64N(8))
				h.must(&pb.Command{Topic: "t", Change: &pb.Command_Expire{Expire: timestamppb.New(time.Unix(0, h.expired))}})
			case action < 14:
				snapshot, err := h.Snapshot()
				require.NoError(t, err)
				h.Machine = metadata.New()
				require.NoError(t, h.Restore(snapshot))
			default:
				for n := h.random.IntN(8); n > 0 && h.step(); {
					n--
				}
			}
		}
		for more := true; more; {
			more = h.step()
		}
	}
}

func TestACommandOfALaterVersionIsNotPassedOver(t *testing.T) {
	unknownField := protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1)
	err, _ := withTopic(t).Apply(unknownField).(error)
	require.ErrorContains(t, err, "upgrade")
}

func TestARecoveredVnodeOutranksWhatItsLostMajorityDid(t *testing.T) {
	majority, survivor := withTopic(t), withTopic(t)
	for end := range uint64(5) {
		majority.seal(majority.open(1), end+1, false)
	}
	survivor.must(&pb.Command{Change: &pb.Command_Confine{Confine: &pb.Confine{Hi: keyspace.All().Hi}}})
	number := survivor.open(1)
	require.GreaterOrEqual(t, number, majority.topic().NextSegment())
	require.Greater(t, survivor.topic().Segment(number).GetReplicas()[0].GetAssigned(), majority.topic().Version)
}
