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

	attendances map[string]*attendance // by group; only run touches them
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
		sessions: map[sessionKey]*session{}, attendances: map[string]*attendance{},
	}
	k.ended, k.end = context.WithCancelCause(context.Background())
	if c.Tasks.Go(k.run) {
		s.keepers[key] = k
	} else {
		k.end(errKeeperGone)
	}
	return k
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
	due, demand, attendances := now.Add(inspectEvery), 0, map[string]*attendance{}
	for _, g := range topic.Groups {
		if len(g.Members) == 0 {
			continue
		}
		a := cmp.Or(k.attendances[g.Name], &attendance{inherited: k.started})
		if all || a.group != g {
			a.update(g, sessions, now)
			k.tend(ctx, topic, a, end, now)
		}
		if !a.due.IsZero() && a.due.Before(due) {
			due = a.due
		}
		attendances[g.Name], demand = a, max(demand, len(a.connected()))
	}
	k.attendances = attendances
	k.coordinator.Demand(k.name, demand)
	return due
}

// tend tells a group's members what they hold, and then makes one change if any is called for.
// Members are checked for progress only if end is given.
func (k *keeper) tend(ctx context.Context, topic *metadata.Topic, a *attendance, end *cursor.Cursor, now time.Time) {
	pending, err := topic.Pending(a.group)
	if err != nil {
		a.dismiss(err)
	} else {
		a.tell(topic, pending)
	}
	if end != nil {
		a.noteWaiting(pending, *end, now)
	}
	change := &replicationv1.GroupCommand{Group: a.group.Name}
	member, cause := a.overdue(now)
	if member != nil {
		change.Change = &replicationv1.GroupCommand_Leave{Leave: &logv1.LeaveRequest{Member: member.GetId()}}
	} else if plan := a.balance(pending); !plan.Empty() {
		change.Change = &replicationv1.GroupCommand_Assign{Assign: &replicationv1.Assign{Grant: plan.Grant, Revoke: plan.Revoke}}
	} else {
		return
	}
	if _, err := k.coordinator.Change(ctx, topic, command(0, change)); err != nil {
		a.due = time.Now().Add(retryAfter)
	} else if member != nil {
		a.evicted(member)
		k.service.evictions.Add(ctx, 1, metric.WithAttributes(attribute.String("cause", cause)))
		k.service.Logger.Info("evicted a member", "topic", k.name, "group", a.group.Name, "member", member.GetId(), "cause", cause)
	}
}
