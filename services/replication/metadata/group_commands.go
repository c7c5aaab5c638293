package metadata

import (
	"maps"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// groupDraft is a group's next version in the making. Its slices are its own, their elements are not.
type groupDraft struct {
	Group
	topic   *Topic // whose version is the generation of whatever the command begins
	created bool
}

func (d *draft) applyToGroup(cmd *replicationv1.GroupCommand) error {
	i, exists := d.groupIndex(cmd.GetGroup())
	g := &groupDraft{Name: cmd.GetGroup(), Committed: d.Floor, topic: &d.Topic, created: !exists}
	if exists {
		g.Group = *d.Groups[i]
		g.Members, g.Holdings = slices.Clone(g.Members), slices.Clone(g.Holdings)
	} else if err := d.mayCreate(cmd); err != nil {
		return err
	}
	if err := g.apply(cmd); err != nil {
		return err
	}
	switch d.Groups = slices.Clone(d.Groups); {
	case cmd.GetDelete():
		d.Groups = slices.Delete(d.Groups, i, i+1)
	case exists:
		d.Groups[i] = new(g.Group)
	default:
		d.Groups = slices.Insert(d.Groups, i, new(g.Group))
	}
	return nil
}

func (d *draft) mayCreate(cmd *replicationv1.GroupCommand) error {
	switch cmd.GetChange().(type) {
	case *replicationv1.GroupCommand_Join, *replicationv1.GroupCommand_ResetTo:
		if len(d.Groups) >= MaxGroups {
			return connect.Errorf(connect.CodeResourceExhausted,
				"topic %q has its most groups, %d; remove one with `braid group delete %s GROUP`", d.Name(), MaxGroups, d.Name())
		}
		return ValidateName("group", cmd.GetGroup())
	default:
		_, err := d.Group(cmd.GetGroup())
		return err
	}
}

func (g *groupDraft) apply(cmd *replicationv1.GroupCommand) error {
	switch change := cmd.GetChange().(type) {
	case *replicationv1.GroupCommand_Join:
		return g.join(change.Join)
	case *replicationv1.GroupCommand_Leave:
		g.leave(change.Leave)
	case *replicationv1.GroupCommand_Assign:
		return g.assign(change.Assign)
	case *replicationv1.GroupCommand_Release:
		released := change.Release.GetAssignments()
		g.Holdings = slices.DeleteFunc(g.Holdings, func(h *replicationv1.Holding) bool { return released[h.GetRange()] == h.GetGeneration() })
	case *replicationv1.GroupCommand_Commit:
		return g.commit(change.Commit)
	case *replicationv1.GroupCommand_ResetTo:
		return g.reset(change.ResetTo)
	case *replicationv1.GroupCommand_Skip:
		return g.skip(change.Skip)
	case *replicationv1.GroupCommand_Delete:
		if len(g.Members) > 0 {
			return connect.Errorf(connect.CodeFailedPrecondition,
				"group %q has members, which would create it again and read from the start; stop them first (%s is one of %d)",
				g.Name, g.Members[0].GetId(), len(g.Members))
		}
	default:
		return errUnknownCommand
	}
	return nil
}

func (g *groupDraft) join(member *replicationv1.GroupMember) error {
	if err := g.topic.CheckKept(&g.Group); err != nil || g.Member(member.GetId()) != nil {
		return err
	}
	if len(g.Members) >= MaxMembers {
		return connect.Errorf(connect.CodeResourceExhausted, "group %q has its most members, %d; stop one first", g.Name, MaxMembers)
	}
	member.Generation = g.topic.Version
	g.Members = append(g.Members, member)
	return nil
}

func (g *groupDraft) leave(cmd *logv1.LeaveRequest) {
	g.evict(g.Member(cmd.GetMember()).GetGeneration())
	if r, ok := g.topic.Range(cmd.GetObstacle().GetRange()); ok && cmd.GetObstacle().GetOffset() >= g.offset(r) {
		g.Obstacle = cmd.GetObstacle()
	}
}

func (g *groupDraft) evict(generation uint64) {
	g.Members = slices.DeleteFunc(g.Members, func(m *replicationv1.GroupMember) bool { return m.GetGeneration() == generation })
	g.Holdings = slices.DeleteFunc(g.Holdings, func(h *replicationv1.Holding) bool { return h.GetMember() == generation })
}

func (g *groupDraft) offset(r Range) uint64 { return g.topic.Cursor(&g.Group).Offset(r.Range) }

// pending is Topic.Pending by range id.
func (g *groupDraft) pending() (map[uint64]*logv1.Stretch, error) {
	stretches, err := g.topic.Pending(&g.Group)
	byRange := map[uint64]*logv1.Stretch{}
	for _, stretch := range stretches {
		byRange[stretch.GetRange().GetId()] = stretch
	}
	return byRange, err
}

func (g *groupDraft) assign(cmd *replicationv1.Assign) error {
	pending, err := g.pending()
	if err != nil {
		return err
	}
	g.Holdings = slices.DeleteFunc(g.Holdings, func(h *replicationv1.Holding) bool { return pending[h.GetRange()] == nil })
	for _, id := range cmd.GetRevoke() {
		if i, ok := g.holdingIndex(id); ok {
			g.Holdings[i] = proto.CloneOf(g.Holdings[i])
			g.Holdings[i].Revoked = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(cmd.GetGrant())) {
		i, held := g.holdingIndex(id)
		member := cmd.GetGrant()[id]
		if held || pending[id] == nil || g.MemberOf(member) == nil {
			return stale("range %d is not free for member %d of group %q", id, member, g.Name)
		}
		g.Holdings = slices.Insert(g.Holdings, i, &replicationv1.Holding{Range: id, Member: member, Generation: g.topic.Version})
	}
	return nil
}

func (g *groupDraft) commit(cmd *replicationv1.GroupCommit) error {
	if g.MemberOf(cmd.GetMember()) == nil {
		return NoMember(g.Name)
	}
	for _, id := range slices.Sorted(maps.Keys(cmd.GetOffsets())) {
		offset := cmd.GetOffsets()[id]
		switch r, kept := g.topic.Range(id); {
		case !kept || offset <= g.offset(r): // as when the range has been finished or handed over since
		case g.Holding(id).GetMember() != cmd.GetMember():
			return fault.New(logv1.Reason_REASON_STALE_GENERATION,
				"the member no longer holds range %d in group %q; read on, since what it had not committed is delivered again", id, g.Name)
		case r.Unsealed() == nil && offset > r.GetEnd():
			return BeyondEnd(g.topic.Name())
		default:
			g.Committed = g.Committed.Raise(r.Span(), offset)
		}
	}
	return nil
}

func (g *groupDraft) reset(encoded []byte) error {
	marks, err := keyspace.DecodeMarks(encoded)
	next := Group{Name: g.Name, Committed: marks}
	if !g.created {
		next.Former = new(g.Committed)
	}
	g.Group = next
	return err
}

// skip trusts its proposer that the record exists, which only a primary can tell.
func (g *groupDraft) skip(cmd *replicationv1.Skip) error {
	pending, err := g.pending()
	if err != nil {
		return err
	}
	r, kept := g.topic.Range(cmd.GetRange())
	if kept && cmd.GetOffset() < g.offset(r) {
		return nil
	}
	if stretch := pending[cmd.GetRange()]; stretch == nil || stretch.GetOffset() != cmd.GetOffset() {
		return NotNext(g.topic.Name(), g.Name, cmd)
	}
	g.Committed = g.Committed.Raise(r.Span(), cmd.GetOffset()+1)
	g.evict(g.Holding(r.GetId()).GetMember())
	return nil
}

// NotNext refuses to skip a record that a group is not waiting at.
func NotNext(topic, group string, skip *replicationv1.Skip) error {
	return connect.Errorf(connect.CodeFailedPrecondition,
		"group %q is not waiting at a record with offset %d in range %d; see `braid group describe %s %s`",
		group, skip.GetOffset(), skip.GetRange(), topic, group)
}
