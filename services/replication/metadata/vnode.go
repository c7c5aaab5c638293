package metadata

import (
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
)

func nameSpan(name string) keyspace.Span {
	hash := keyspace.HashString(name)
	return keyspace.Span{Lo: hash, Hi: hash}
}

var errMoving = fault.New(logv1.Reason_REASON_MOVING, "the topic is passing to another vnode; try again shortly")

func (s *state) owns(span keyspace.Span) error {
	if s.dormant || !s.arc.Covers(span) {
		return errMoving
	}
	return nil
}

func (s *state) writable(name string) error {
	if s.frozen(name) {
		return errMoving
	}
	return s.owns(nameSpan(name))
}

func (s *state) frozen(name string) bool {
	return s.split != nil && !s.split.GetReleased() && keyspace.HashString(name) >= s.split.GetToken()
}

// applyToVnode runs the commands that concern no single topic. Each may be repeated.
func (m *Machine) applyToVnode(cmd *replicationv1.Command) error {
	switch change := cmd.GetChange().(type) {
	case *replicationv1.Command_ConfirmRemovals:
		m.confirmRemovals(change.ConfirmRemovals.GetRemovals())
	case *replicationv1.Command_FreezeArc:
		return m.freeze(change.FreezeArc)
	case *replicationv1.Command_ReleaseArc:
		m.release(change.ReleaseArc)
	case *replicationv1.Command_AbortSplit:
		m.abort(change.AbortSplit)
	case *replicationv1.Command_FinishSplit:
		if m.split.GetTarget() == change.FinishSplit && m.split.GetReleased() {
			m.split = nil
		}
	case *replicationv1.Command_Install:
		if m.dormant {
			return m.load(change.Install)
		}
	case *replicationv1.Command_Activate:
		m.activate()
	case *replicationv1.Command_Confine:
		m.confine(change.Confine)
		m.skipLostChanges()
	default:
		return errUnknownCommand
	}
	return nil
}

func (m *Machine) freeze(split *replicationv1.VnodeSplit) error {
	_, decided := m.released[split.GetTarget()]
	switch {
	case decided || m.split.GetTarget() == split.GetTarget():
		return nil
	case m.split != nil || m.dormant:
		return stale("the vnode is still in another split")
	case split.GetToken() <= m.arc.Lo || split.GetToken() > m.arc.Hi:
		return connect.Errorf(connect.CodeFailedPrecondition, "token %016x does not divide the arc %s", split.GetToken(), m.arc)
	}
	m.split = split
	return nil
}

func (m *Machine) release(target uint32) {
	if m.split.GetTarget() != target || m.split.GetReleased() {
		return
	}
	for _, name := range slices.Collect(m.topics.Keys()) {
		if m.frozen(name) {
			m.put(name, nil)
		}
	}
	m.split = proto.CloneOf(m.split)
	m.split.Released, m.released[target], m.arc.Hi = true, true, m.split.GetToken()-1
}

// abort also decides a split that was never frozen, so that a late freeze does nothing.
func (m *Machine) abort(target uint32) {
	if _, decided := m.released[target]; decided {
		return
	}
	m.released[target] = false
	if m.split.GetTarget() == target {
		m.split = nil
	}
}

// activate forgets a topic that was copied only in part, as when a recovery finds the source lost:
// its readers would skip the missing segments unawares.
func (m *Machine) activate() {
	m.dormant = false
	for _, topic := range slices.Collect(m.topics.Values()) {
		if topic.partial {
			m.put(topic.Name(), nil)
		}
	}
}

// lostChanges is more changes to a topic than a survivor's log can have missed.
const lostChanges = 1 << 32

// skipLostChanges passes over the segment numbers and versions that a lost majority may have used.
// Nodes remember them, and would refuse a new copy as one that they have deleted.
func (m *Machine) skipLostChanges() {
	for _, topic := range slices.Collect(m.topics.Values()) {
		next := *topic
		next.Version += lostChanges
		next.lastSegment += lostChanges
		m.put(next.Name(), &next)
	}
}

// confine forgets the topics outside the arc without deleting their copies, which another vnode owns.
func (m *Machine) confine(c *replicationv1.Confine) {
	if m.released[c.GetPendingTarget()] {
		return // it is ahead of the ring
	}
	if m.split.GetTarget() != c.GetPendingTarget() {
		m.split = nil
	}
	m.arc = keyspace.Span{Lo: c.GetLo(), Hi: c.GetHi()}
	for _, name := range slices.Collect(m.topics.Keys()) {
		if !m.arc.Covers(nameSpan(name)) {
			m.put(name, nil)
		}
	}
}

// Split is the split of this vnode that is under way, or nil.
func (m *Machine) Split() *replicationv1.VnodeSplit {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.split
}

// Released reports whether the split towards target was decided for its release.
func (m *Machine) Released(target uint32) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.released[target]
}

// Dormant reports whether the vnode is the target of a split and has never served.
func (m *Machine) Dormant() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.dormant
}
