// Package metadata is the state machine of a vnode: its topics, with their ranges, segments
// and groups, and the copies that nodes have yet to delete.
//
// It is deterministic. It never reads a clock, does I/O or chooses a node: all that arrives in
// commands, which it checks against the state and may refuse.
package metadata

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"connectrpc.com/connect/v2"
	"github.com/tidwall/btree/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/fault"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
)

// rememberedRequests bounds how many requests may pass between one and its retry.
const rememberedRequests = 4096

// Machine is one replica's state of one vnode. It is safe for concurrent use.
type Machine struct {
	mu sync.RWMutex
	state
	watches map[string]chan struct{} // by topic name; closed when the topic changes
}

type state struct {
	arc      keyspace.Span
	dormant  bool
	topics   *btree.Map[string, *Topic]
	tended   map[string]*Topic // the topics for which NeedsTending holds
	removals map[copyKey]*replicationv1.Removal
	split    *replicationv1.VnodeSplit
	released map[uint32]bool
	requests []string // oldest first
	seen     map[string]bool
}

// Result is what applying a command gives its proposer.
type Result struct {
	// Topic is the command's topic afterwards, if it has one and that exists.
	Topic *Topic
	// Err is why the command was refused, having changed nothing.
	Err error
}

// New returns a machine that serves nothing until Restore has given it a state.
func New() *Machine {
	return &Machine{state: newState(keyspace.Span{}, true), watches: map[string]chan struct{}{}}
}

func newState(arc keyspace.Span, dormant bool) state {
	return state{
		arc: arc, dormant: dormant,
		topics: new(btree.Map[string, *Topic]), tended: map[string]*Topic{}, removals: map[copyKey]*replicationv1.Removal{},
		released: map[uint32]bool{}, seen: map[string]bool{},
	}
}

// Apply runs one encoded Command and returns a Result. For a command that it cannot understand it
// returns an error instead: refusing what other replicas carry out would set this one apart.
func (m *Machine) Apply(data []byte) any {
	cmd := &replicationv1.Command{}
	if err := proto.Unmarshal(data, cmd); err != nil {
		return fmt.Errorf("decode command: %w", err)
	}
	if len(cmd.ProtoReflect().GetUnknown()) > 0 {
		return errors.New("the log holds a command of a later version of Braid; upgrade this node")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if cmd.GetTopic() == "" {
		return Result{Err: m.applyToVnode(cmd)}
	}
	if err := m.writable(cmd.GetTopic()); err != nil {
		return Result{Err: err}
	}
	if m.seen[cmd.GetRequest()] {
		return Result{Topic: m.named(cmd.GetTopic())}
	}
	topic, err := m.applyToTopic(cmd)
	if err != nil {
		return Result{Err: err}
	}
	m.put(cmd.GetTopic(), topic)
	m.remember(cmd.GetRequest())
	return Result{Topic: topic}
}

// applyToTopic returns the topic's next value, which is nil if the command deletes it.
func (m *Machine) applyToTopic(cmd *replicationv1.Command) (*Topic, error) {
	if info := cmd.GetCreateTopic(); info != nil {
		if m.named(info.GetName()) != nil {
			return nil, connect.Errorf(connect.CodeAlreadyExists, "topic %q already exists; use it, or choose another name", info.GetName())
		}
		return newTopic(info)
	}
	topic, err := m.find(cmd.GetTopic(), cmd.GetTopicId())
	if err != nil {
		return nil, err
	}
	d := topic.draft()
	if err := d.apply(cmd); err != nil {
		return nil, err
	}
	if cmd.GetDeleteTopic() {
		m.orderRemovals(d.removed, d.Version, d.NextSegment())
		return nil, nil
	}
	next := d.finish()
	m.orderRemovals(d.removed, d.Version, next.horizon())
	return next, nil
}

func (m *Machine) put(name string, topic *Topic) {
	delete(m.tended, name)
	if topic == nil {
		m.topics.Delete(name)
	} else {
		m.topics.Set(name, topic)
		if topic.NeedsTending() {
			m.tended[name] = topic
		}
	}
	if watch, ok := m.watches[name]; ok {
		close(watch)
		delete(m.watches, name)
	}
}

func (s *state) remember(request string) {
	if request == "" || s.seen[request] {
		return
	}
	s.requests, s.seen[request] = append(s.requests, request), true
	if len(s.requests) > rememberedRequests {
		delete(s.seen, s.requests[0])
		s.requests = s.requests[1:]
	}
}

// named is nil for a topic that does not exist.
func (s *state) named(name string) *Topic { return s.topics.Get(name) }

func (s *state) find(name string, id uint64) (*Topic, error) {
	topic := s.named(name)
	switch {
	case topic == nil:
		if err := ValidateName("topic", name); err != nil {
			return nil, err
		}
		return nil, fault.New(logv1.Reason_REASON_UNKNOWN_TOPIC,
			"topic %q does not exist; create it with `braid topic create %s`, or see `braid topic list`", name, name)
	case id != 0 && id != topic.ID():
		return nil, fault.New(logv1.Reason_REASON_TOPIC_REPLACED,
			"topic %q was deleted and created again; start anew to use the new one", name)
	}
	return topic, nil
}

// Topic looks a topic up by name. If id is not 0, the topic must have it.
func (m *Machine) Topic(name string, id uint64) (*Topic, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if err := m.owns(nameSpan(name)); err != nil {
		return nil, err
	}
	return m.find(name, id)
}

// Changed returns a channel that is closed once topic is no longer its name's present value.
func (m *Machine) Changed(topic *Topic) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	watch, ok := m.watches[topic.Name()]
	switch {
	case m.named(topic.Name()) != topic:
		watch = make(chan struct{})
		close(watch)
	case !ok:
		watch = make(chan struct{})
		m.watches[topic.Name()] = watch
	}
	return watch
}

// Topics lists all topics, by name.
func (m *Machine) Topics() []*Topic {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Collect(m.topics.Values())
}

// Page lists, by name, up to limit topics whose names follow after and begin with prefix.
// It fails unless the vnode serves all of arc.
func (m *Machine) Page(arc keyspace.Span, prefix, after string, limit int) (page []*logv1.Topic, err error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if err := m.owns(arc); err != nil {
		return nil, err
	}
	for name, topic := range m.topics.Ascend(max(prefix, after+"\x00")) {
		if len(page) >= limit || !strings.HasPrefix(name, prefix) {
			break
		}
		page = append(page, topic.Info)
	}
	return page, nil
}

// Tended lists the topics that need tending, in no order. Idle topics cost it nothing.
func (m *Machine) Tended() []*Topic {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.dormant {
		return nil
	}
	return slices.Collect(maps.Values(m.tended))
}

// Done reports whether a recent command with this request id took effect.
func (m *Machine) Done(request string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.seen[request]
}
