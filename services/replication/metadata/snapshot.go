package metadata

import (
	"fmt"
	"maps"

	"google.golang.org/protobuf/proto"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// Genesis is the snapshot of a new vnode.
func Genesis(arc keyspace.Span, dormant bool) []byte {
	// Only strings that are not UTF-8 fail to encode, and this message has none.
	data, _ := proto.Marshal(&replicationv1.VnodeState{Lo: arc.Lo, Hi: arc.Hi, Dormant: dormant})
	return data
}

// Snapshot encodes the whole state. Equal states give equal bytes.
func (m *Machine) Snapshot() ([]byte, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	stored := &replicationv1.VnodeState{
		Lo: m.arc.Lo, Hi: m.arc.Hi, Dormant: m.dormant,
		Removals: m.listRemovals(len(m.removals)), Split: m.split, Released: m.released, Requests: m.requests,
	}
	for topic := range m.topics.Values() {
		stored.Topics = append(stored.Topics, topic.stored())
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(stored)
}

// Restore replaces the state with a snapshot.
func (m *Machine) Restore(data []byte) error {
	stored := &replicationv1.VnodeState{}
	if err := proto.Unmarshal(data, stored); err != nil {
		return fmt.Errorf("decode snapshot: %w", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for name := range m.watches {
		m.put(name, nil)
	}
	m.state = newState(keyspace.Span{Lo: stored.GetLo(), Hi: stored.GetHi()}, stored.GetDormant())
	m.split = stored.GetSplit()
	maps.Copy(m.released, stored.GetReleased())
	for _, removal := range stored.GetRemovals() {
		m.removals[keyOf(removal)] = removal
	}
	return m.load(stored)
}

// load adds the topics and requests of a snapshot, or of a part of one.
func (m *Machine) load(stored *replicationv1.VnodeState) error {
	for _, s := range stored.GetTopics() {
		topic, err := loadTopic(s)
		if err != nil {
			return fmt.Errorf("decode topic %q: %w", s.GetTopic().GetName(), err)
		}
		if begun := m.named(topic.Name()); begun != nil {
			topic = begun.joined(topic)
		}
		m.put(topic.Name(), topic)
	}
	for _, request := range stored.GetRequests() {
		m.remember(request)
	}
	return nil
}

func (t *Topic) stored() *replicationv1.TopicState {
	s := &replicationv1.TopicState{
		Topic: t.Info, Version: t.Version, LastRange: t.lastRange, LastSegment: t.lastSegment, Floor: t.Floor.Encode(), Partial: t.partial,
	}
	for _, r := range t.Ranges {
		s.Ranges = append(s.Ranges, &replicationv1.RangeState{Range: r.Range, Segments: r.Segments, Ledger: r.Ledger, LastTime: r.LastTime})
	}
	for _, g := range t.Groups {
		s.Groups = append(s.Groups, g.stored())
	}
	return s
}

func loadTopic(s *replicationv1.TopicState) (*Topic, error) {
	floor, err := keyspace.DecodeMarks(s.GetFloor())
	if err != nil {
		return nil, err
	}
	t := &Topic{
		Info: s.GetTopic(), Version: s.GetVersion(), Floor: floor,
		lastRange: s.GetLastRange(), lastSegment: s.GetLastSegment(), partial: s.GetPartial(),
	}
	for _, r := range s.GetRanges() {
		t.Ranges = append(t.Ranges, Range{Range: r.GetRange(), Segments: r.GetSegments(), Ledger: r.GetLedger(), LastTime: r.GetLastTime()})
	}
	for _, stored := range s.GetGroups() {
		g, err := loadGroup(stored)
		if err != nil {
			return nil, err
		}
		t.Groups = append(t.Groups, g)
	}
	return t, nil
}
