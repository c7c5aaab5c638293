package metadata

import (
	"cmp"
	"slices"
	"strings"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// Limits on consumer groups.
const (
	MaxGroups  = 1000 // of a topic
	MaxMembers = 1024 // of a group
)

// Group is one version of a consumer group. It and everything that it points to are immutable.
type Group struct {
	Name      string
	Committed keyspace.Marks
	// Former is what was committed just before the latest reset, or nil if that created the group.
	Former *keyspace.Marks
	// Members rise by generation.
	Members []*replicationv1.GroupMember
	// Holdings rise by range id, and each names a member. That of a finished range stays until
	// the next grant.
	Holdings []*replicationv1.Holding
	Obstacle *logv1.Obstacle
}

// Group finds a group by name.
func (t *Topic) Group(name string) (*Group, error) {
	if i, ok := t.groupIndex(name); ok {
		return t.Groups[i], nil
	}
	if err := ValidateName("group", name); err != nil {
		return nil, err
	}
	return nil, fault.New(logv1.Reason_REASON_UNKNOWN_GROUP, "topic %q has no group %q; see `braid group list %s`", t.Name(), name, t.Name())
}

func (t *Topic) groupIndex(name string) (int, bool) {
	return slices.BinarySearchFunc(t.Groups, name, func(g *Group, name string) int { return strings.Compare(g.Name, name) })
}

// Member finds a member by id, or returns nil.
func (g *Group) Member(id string) *replicationv1.GroupMember {
	if i := slices.IndexFunc(g.Members, func(m *replicationv1.GroupMember) bool { return m.GetId() == id }); i >= 0 {
		return g.Members[i]
	}
	return nil
}

// MemberOf finds a member by generation, or returns nil.
func (g *Group) MemberOf(generation uint64) *replicationv1.GroupMember {
	i, ok := slices.BinarySearchFunc(g.Members, generation, func(m *replicationv1.GroupMember, generation uint64) int {
		return cmp.Compare(m.GetGeneration(), generation)
	})
	if !ok {
		return nil
	}
	return g.Members[i]
}

// Holding tells who holds a range, or returns nil.
func (g *Group) Holding(id uint64) *replicationv1.Holding {
	if i, ok := g.holdingIndex(id); ok {
		return g.Holdings[i]
	}
	return nil
}

func (g *Group) holdingIndex(id uint64) (int, bool) {
	return slices.BinarySearchFunc(g.Holdings, id, func(h *replicationv1.Holding, id uint64) int { return cmp.Compare(h.GetRange(), id) })
}

// Cursor is what a group has committed.
func (t *Topic) Cursor(g *Group) cursor.Cursor {
	return cursor.Cursor{Topic: t.ID(), Marks: g.Committed}
}

// Pending is what lies ahead of a group in the ranges that it may read now, by rising range id.
// A range is among them only once all its ancestors are fully committed.
func (t *Topic) Pending(g *Group) ([]*logv1.Stretch, error) {
	if err := t.CheckKept(g); err != nil {
		return nil, err
	}
	for at := t.Cursor(g); ; {
		stretches, err := t.Frontier(at)
		// No commit ever crosses the hole that lost records leave at the end of a range.
		i := slices.IndexFunc(stretches, func(s *logv1.Stretch) bool { return s.GetRange().GetClosed() && len(s.GetSegments()) == 0 })
		if i < 0 {
			return stretches, err
		}
		at = at.Advance(stretches[i].GetRange(), stretches[i].GetOffset())
	}
}

// CheckKept fails if retention has removed records that a group had not committed.
func (t *Topic) CheckKept(g *Group) error {
	if g.Committed.Reaches(t.Floor) {
		return nil
	}
	return fault.New(logv1.Reason_REASON_CURSOR_EXPIRED,
		"retention has removed records of topic %q that group %q had not committed; to go on with what is kept, run `braid group reset %s %s --to start`",
		t.Name(), g.Name, t.Name(), g.Name)
}

// NoMember is the error for a membership that has ended.
func NoMember(group string) error {
	return fault.New(logv1.Reason_REASON_STALE_GENERATION,
		"the member is no longer in group %q: it left, lost its connection, went too long without a commit, or was fenced by a reset or skip; "+
			"read on, since what it had not committed is delivered again", group)
}

func (g *Group) stored() *replicationv1.GroupState {
	s := &replicationv1.GroupState{Name: g.Name, Committed: g.Committed.Encode(), Members: g.Members, Holdings: g.Holdings, Obstacle: g.Obstacle}
	if g.Former != nil {
		s.Former = append([]byte{}, g.Former.Encode()...) // present even if empty
	}
	return s
}

func loadGroup(s *replicationv1.GroupState) (_ *Group, err error) {
	g := &Group{Name: s.GetName(), Members: s.GetMembers(), Holdings: s.GetHoldings(), Obstacle: s.GetObstacle()}
	if g.Committed, err = keyspace.DecodeMarks(s.GetCommitted()); err == nil && s.Former != nil {
		g.Former = new(keyspace.Marks)
		*g.Former, err = keyspace.DecodeMarks(s.GetFormer())
	}
	return g, err
}
