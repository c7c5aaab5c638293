package groups

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/coordinator"
	"github.com/braid/braid/services/replication/metadata"
)

const (
	// inspectEvery is how often progress is checked, which needs no more than the survey gives.
	inspectEvery = time.Second
	// retryAfter follows a refused command, unless the topic changes sooner.
	retryAfter = 50 * time.Millisecond
)

var errKeeperGone = connect.NewError(connect.CodeUnavailable, "the group's coordinator has changed; join again with the same generation")

type keeperKey struct {
	coordinator *coordinator.Coordinator
	topic       uint64
}

// keeper looks after the groups of one topic, for as long as any has members.
type keeper struct {
	keeperKey
	service *Service
	name    string
	started time.Time
	wake    notify.Signal // sessions have changed

	// sessions are guarded by service.mu. Each member has the latest of its own.
	sessions map[sessionKey]*session
	ended    context.Context
	end      context.CancelCauseFunc

	rolls map[string]*roll // by group; only run touches them
}

type sessionKey struct {
	group      string
	generation uint64
}

// session is one stream to one member.
type session struct {
	news  chan *logv1.JoinResponse // holds the latest that has not been sent
	until *cursor.Cursor           // where the member means to stop, or nil
	ended context.Context
	end   context.CancelCauseFunc
}

func hasMembers(topic *metadata.Topic) bool {
	return slices.ContainsFunc(topic.Groups, func(g *metadata.Group) bool { return len(g.Members) > 0 })
}

// keeperOf finds or starts a topic's keeper. The caller holds s.mu.
func (s *Service) keeperOf(c *coordinator.Coordinator, topic *metadata.Topic) *keeper {
	key := keeperKey{c, topic.ID()}
	if k := s.keepers[key]; k != nil {
		return k
	}
	k := &keeper{
		keeperKey: key, service: s, name: topic.Name(), started: time.Now(), wake: notify.NewSignal(),
		sessions: map[sessionKey]*session{}, rolls: map[string]*roll{},
	}
	k.ended, k.end = context.WithCancelCause(context.Background())
	if c.Tasks.Go(k.run) {
		s.keepers[key] = k
	} else {
		k.end(errKeeperGone)
	}
	return k
}

// attach opens a session for a member of the group, in place of any that it has.
func (s *Service) attach(c *coordinator.Coordinator, topic *metadata.Topic, key sessionKey, opened *session) (detach func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keeperOf(c, topic)
	if former := k.sessions[key]; former != nil {
		former.end(connect.NewError(connect.CodeUnavailable, "the member has joined on another stream"))
	}
	opened.ended, opened.end = context.WithCancelCause(k.ended)
	k.sessions[key] = opened
	k.wake.Raise()
	return func() {
		opened.end(nil)
		s.mu.Lock()
		defer s.mu.Unlock()
		if k.sessions[key] == opened {
			delete(k.sessions, key)
			k.wake.Raise()
		}
	}
}

func (k *keeper) run(ctx context.Context) {
	var (
		inspectAt time.Time
		lastRange uint64
	)
	for woken := true; ; {
		topic, sessions, ok := k.look(ctx)
		if !ok {
			return
		}
		// Most changes are commits, each of which concerns one group.
		now, newest := time.Now(), topic.Ranges[len(topic.Ranges)-1].GetId()
		if woken || newest != lastRange || !now.Before(inspectAt) {
			inspectAt, lastRange = k.pass(ctx, topic, sessions, now, true), newest
		} else if due := k.pass(ctx, topic, sessions, now, false); due.Before(inspectAt) {
			inspectAt = due
		}
		timer := time.NewTimer(time.Until(inspectAt))
		woken = false
		select {
		case <-k.wake:
			woken = true
		case <-k.coordinator.Machine.Changed(topic):
		case <-timer.C:
		case <-ctx.Done():
		}
		timer.Stop()
	}
}

// look gives the sessions and a topic that is no older than any of them, or retires the keeper.
func (k *keeper) look(ctx context.Context) (_ *metadata.Topic, _ map[sessionKey]*session, ok bool) {
	k.service.mu.Lock()
	defer k.service.mu.Unlock()
	topic, err := k.coordinator.Machine.Topic(k.name, k.topic)
	if err == nil && ctx.Err() == nil && (len(k.sessions) > 0 || hasMembers(topic)) {
		return topic, maps.Clone(k.sessions), true
	}
	k.coordinator.Demand(k.name, 0)
	delete(k.service.keepers, k.keeperKey)
	k.end(cmp.Or(err, error(errKeeperGone)))
	return nil, nil, false
}

// pass tends the groups that have changed, or all of them, and returns when the next is due.
func (k *keeper) pass(ctx context.Context, topic *metadata.Topic, sessions map[sessionKey]*session, now time.Time, all bool) time.Time {
	for key, session := range sessions {
		if g, err := topic.Group(key.group); err != nil || g.MemberOf(key.generation) == nil {
			session.end(metadata.NoMember(key.group))
		}
	}
	var end *cursor.Cursor
	if all {
		end = new(k.coordinator.RecentEnd(topic))
	}
	due, demand, rolls := now.Add(inspectEvery), 0, map[string]*roll{}
	for _, g := range topic.Groups {
		if len(g.Members) == 0 {
			continue
		}
		r := cmp.Or(k.rolls[g.Name], &roll{inherited: k.started})
		if all || r.group != g {
			r.call(g, sessions, now)
			k.tend(ctx, topic, r, end, now)
		}
		if !r.due.IsZero() && r.due.Before(due) {
			due = r.due
		}
		rolls[g.Name], demand = r, max(demand, len(r.connected()))
	}
	k.rolls = rolls
	k.coordinator.Demand(k.name, demand)
	return due
}

// tend tells a group's members what they hold, and then makes one change if any is called for.
// Members are checked for progress only if end is given.
func (k *keeper) tend(ctx context.Context, topic *metadata.Topic, r *roll, end *cursor.Cursor, now time.Time) {
	pending, err := topic.Pending(r.group)
	if err != nil {
		r.dismiss(err)
	} else {
		r.tell(topic, pending)
	}
	if end != nil {
		r.noteWaiting(pending, *end, now)
	}
	change := &replicationv1.GroupCommand{Group: r.group.Name}
	member, cause := r.overdue(now)
	if member != nil {
		change.Change = &replicationv1.GroupCommand_Leave{Leave: &logv1.LeaveRequest{Member: member.GetId()}}
	} else if plan := r.balance(pending); !plan.Empty() {
		change.Change = &replicationv1.GroupCommand_Assign{Assign: &replicationv1.Assign{Grant: plan.Grant, Revoke: plan.Revoke}}
	} else {
		return
	}
	if _, err := k.coordinator.Change(ctx, topic, command(0, change)); err != nil {
		r.due = time.Now().Add(retryAfter)
	} else if member != nil {
		r.evicted(member)
		k.service.evictions.Add(ctx, 1, metric.WithAttributes(attribute.String("cause", cause)))
		k.service.Logger.Info("evicted a member", "topic", k.name, "group", r.group.Name, "member", member.GetId(), "cause", cause)
	}
}
