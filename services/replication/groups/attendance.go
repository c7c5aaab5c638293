package groups

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/groups/assign"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	// reconnectGrace lets a member keep its ranges when only a node on its way has gone.
	reconnectGrace = 300 * time.Millisecond
	// failoverGrace is how long members have to find a new coordinator.
	failoverGrace = 5 * time.Second
)

// attendance is what a keeper knows of one group's members beyond the log. The time is handed in.
type attendance struct {
	group     *metadata.Group
	inherited time.Time // when the keeper started
	members   map[uint64]*presence
	// due is when the group needs tending even if nothing changes, or zero.
	due time.Time
}

type presence struct {
	session *session
	told    *logv1.JoinResponse
	// absentUntil is when the member is evicted if it still has no session.
	absentUntil time.Time
	// waitingSince is when records began to wait for the member, or it last committed. Zero if none wait.
	waitingSince time.Time
}

// update takes in the group's latest version, and who is connected.
func (a *attendance) update(g *metadata.Group, sessions map[sessionKey]*session, now time.Time) {
	members := make(map[uint64]*presence, len(g.Members))
	for _, member := range g.Members {
		p := a.members[member.GetGeneration()]
		if p == nil {
			p = &presence{absentUntil: a.inherited.Add(failoverGrace)}
			if soon := now.Add(reconnectGrace); p.absentUntil.Before(soon) {
				p.absentUntil = soon
			}
		}
		if session := sessions[sessionKey{g.Name, member.GetGeneration()}]; session != p.session {
			p.session, p.told, p.absentUntil = session, nil, now.Add(reconnectGrace)
		}
		members[member.GetGeneration()] = p
	}
	a.group, a.members = g, members
}

// connected lists the generations of the members that have a session, oldest first.
func (a *attendance) connected() (generations []uint64) {
	for _, member := range a.group.Members {
		if a.members[member.GetGeneration()].session != nil {
			generations = append(generations, member.GetGeneration())
		}
	}
	return generations
}

// tell sends each connected member its assignments, if they have changed.
func (a *attendance) tell(topic *metadata.Topic, pending []*logv1.Stretch) {
	held := map[uint64][]*logv1.Assignment{}
	for _, stretch := range pending {
		if h := a.group.Holding(stretch.GetRange().GetId()); h != nil {
			held[h.GetMember()] = append(held[h.GetMember()],
				&logv1.Assignment{Range: stretch.GetRange(), Generation: h.GetGeneration(), Committed: stretch.GetOffset(), Revoked: h.GetRevoked()})
		}
	}
	for _, generation := range a.connected() {
		p, news := a.members[generation], &logv1.JoinResponse{TopicId: topic.ID(), Generation: generation, Assignments: held[generation]}
		if until := p.session.until; until != nil {
			news.Reached = !slices.ContainsFunc(pending, func(s *logv1.Stretch) bool { return hasNext(s, *until) })
		}
		if proto.Equal(news, p.told) {
			continue
		}
		if progressed(p.told.GetAssignments(), news.GetAssignments()) {
			p.waitingSince = time.Time{}
		}
		select {
		case <-p.session.news: // out of date
		default:
		}
		p.session.news <- news
		p.told = news
	}
}

// progressed reports whether a member has committed in, finished or released any of its ranges.
func progressed(before, after []*logv1.Assignment) bool {
	committed := map[uint64]uint64{}
	for _, assignment := range after {
		committed[assignment.GetRange().GetId()] = assignment.GetCommitted()
	}
	for _, assignment := range before {
		if offset, held := committed[assignment.GetRange().GetId()]; !held || offset > assignment.GetCommitted() {
			return true
		}
	}
	return false
}

// dismiss ends every session.
func (a *attendance) dismiss(why error) {
	for _, generation := range a.connected() {
		a.members[generation].session.end(why)
	}
}

// noteWaiting starts the clock of each member that owes a commit or a release.
func (a *attendance) noteWaiting(pending []*logv1.Stretch, end cursor.Cursor, now time.Time) {
	owing := map[uint64]bool{}
	for _, stretch := range pending {
		if h := a.group.Holding(stretch.GetRange().GetId()); h.GetRevoked() || hasNext(stretch, end) {
			owing[h.GetMember()] = true
		}
	}
	for generation, p := range a.members {
		if !owing[generation] {
			p.waitingSince = time.Time{}
		} else if p.waitingSince.IsZero() {
			p.waitingSince = now
		}
	}
}

// overdue returns a member to evict and why, or else sets when the next may be.
func (a *attendance) overdue(now time.Time) (_ *replicationv1.GroupMember, cause string) {
	a.due = time.Time{}
	for _, member := range a.group.Members {
		p := a.members[member.GetGeneration()]
		deadline, cause := p.absentUntil, "disconnected"
		if p.session != nil {
			if p.waitingSince.IsZero() {
				continue
			}
			deadline, cause = p.waitingSince.Add(member.GetProgressTimeout().AsDuration()), "stalled"
		}
		if !now.Before(deadline) {
			return member, cause
		}
		if a.due.IsZero() || deadline.Before(a.due) {
			a.due = deadline
		}
	}
	return nil, ""
}

// evicted tells a member why. One that is still connected can only have stalled.
func (a *attendance) evicted(member *replicationv1.GroupMember) {
	if session := a.members[member.GetGeneration()].session; session != nil {
		session.end(fault.New(logv1.Reason_REASON_MEMBER_STALLED,
			"the member was evicted from group %q, since records waited for it for %s and it committed none; they are delivered again, so commit sooner or allow a longer progress timeout",
			a.group.Name, member.GetProgressTimeout().AsDuration()))
	}
}

func (a *attendance) balance(pending []*logv1.Stretch) assign.Plan {
	ranges := make([]assign.Range, len(pending))
	for i, stretch := range pending {
		h := a.group.Holding(stretch.GetRange().GetId())
		ranges[i] = assign.Range{ID: stretch.GetRange().GetId(), Member: h.GetMember(), Revoked: h.GetRevoked()}
	}
	return assign.Balance(a.connected(), ranges)
}
