package ring

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/placement"
)

// FromProto validates and converts a ring. Nil gives the zero Topology.
func FromProto(m *topologyv1.Topology) (Topology, error) {
	if m == nil {
		return Topology{}, nil
	}
	t := Topology{
		cluster: m.GetClusterId(),
		version: m.GetVersion(),
		epoch:   EpochFromProto(m.GetEpoch()),
		etcd:    m.GetEtcdId(),
		nextID:  m.GetNextVnodeId(),
		forming: m.GetForming(),
		settings: Settings{
			TopicPolicy:  placement.PolicyFromProto(m.GetSettings().GetTopicPolicy()),
			VnodePolicy:  placement.PolicyFromProto(m.GetSettings().GetVnodePolicy()),
			TargetVnodes: int(m.GetSettings().GetTargetVnodes()),
			Paused:       m.GetSettings().GetPaused(),
		},
	}
	err := t.readVnodes(m.GetVnodes())
	if err == nil {
		err = errors.Join(t.readSplit(m.GetPending()), t.readNodes(m.GetNodes()))
	}
	if err == nil {
		t.encoded, err = proto.MarshalOptions{Deterministic: true}.Marshal(m)
	}
	if err != nil {
		return Topology{}, fmt.Errorf("invalid ring: %w", err)
	}
	return t, nil
}

func (t *Topology) readVnodes(vnodes []*topologyv1.Vnode) error {
	if len(vnodes) == 0 || len(vnodes) > MaxVnodes {
		return fmt.Errorf("it has %d vnodes, and must have from 1 to %d", len(vnodes), MaxVnodes)
	}
	if vnodes[0].GetToken() != 0 {
		return errors.New("its first token is not 0")
	}
	seen := make(map[uint32]bool, len(vnodes))
	for i, v := range vnodes {
		if i > 0 && v.GetToken() <= vnodes[i-1].GetToken() {
			return fmt.Errorf("the token of vnode %d is out of order", v.GetId())
		}
		if v.GetId() == 0 || v.GetId() >= t.nextID || seen[v.GetId()] {
			return fmt.Errorf("vnode id %d is repeated or was never allocated", v.GetId())
		}
		seen[v.GetId()] = true
		if i > 0 {
			t.vnodes[i-1].Arc.Hi = v.GetToken() - 1
		}
		t.vnodes = append(t.vnodes, vnodeFromProto(v, math.MaxUint64))
	}
	return nil
}

func (t *Topology) readSplit(split *topologyv1.Split) error {
	if split == nil {
		return nil
	}
	target := split.GetTarget()
	source := t.Owner(target.GetToken())
	switch {
	case target.GetId() == 0 || target.GetId() >= t.nextID || t.index(target.GetId()) >= 0:
		return fmt.Errorf("the split's vnode id %d is in use or was never allocated", target.GetId())
	case target.GetToken() == source.Arc.Lo:
		return fmt.Errorf("the split would leave vnode %d no arc", source.ID)
	case len(t.vnodes) == MaxVnodes:
		return fmt.Errorf("the split would make more than %d vnodes", MaxVnodes)
	}
	t.pending = Split{Source: source.ID, Target: vnodeFromProto(target, source.Arc.Hi)}
	return nil
}

func (t *Topology) readNodes(nodes []*topologyv1.Node) error {
	for i, n := range nodes {
		if i > 0 && n.GetId() <= nodes[i-1].GetId() {
			return fmt.Errorf("node %q is out of order", n.GetId())
		}
		state := NodeStateFromProto(n.GetState())
		t.nodes = append(t.nodes, Node{n.GetId(), n.GetName(), state, placement.AttributesFromProto(n.GetAttributes())})
	}
	return nil
}

func vnodeFromProto(v *topologyv1.Vnode, hi uint64) Vnode {
	return Vnode{ID: v.GetId(), Arc: keyspace.Span{Lo: v.GetToken(), Hi: hi}, Nodes: slices.Clone(v.GetNodes())}
}

// Unmarshal is FromProto for the bytes that Marshal gave. No bytes give the zero Topology.
func Unmarshal(data []byte) (Topology, error) {
	if len(data) == 0 {
		return Topology{}, nil
	}
	var m topologyv1.Topology
	if err := proto.Unmarshal(data, &m); err != nil {
		return Topology{}, fmt.Errorf("invalid ring: %w", err)
	}
	return FromProto(&m)
}

// Marshal returns the encoded topologyv1.Topology.
func (t Topology) Marshal() []byte { return t.encoded }

// Proto returns a new message, or nil if t is zero.
func (t Topology) Proto() *topologyv1.Topology {
	if t.IsZero() {
		return nil
	}
	var m topologyv1.Topology
	if err := proto.Unmarshal(t.encoded, &m); err != nil {
		panic(fmt.Sprintf("ring: a topology cannot read its own encoding: %v", err))
	}
	return &m
}

// message builds the wire form from the fields, for a version that has no encoding yet.
func (t Topology) message() *topologyv1.Topology {
	m := &topologyv1.Topology{
		ClusterId:   t.cluster,
		Version:     t.version,
		Epoch:       t.epoch.Proto(),
		EtcdId:      t.etcd,
		NextVnodeId: t.nextID,
		Forming:     t.forming,
		Settings: &topologyv1.Settings{
			TopicPolicy:  t.settings.TopicPolicy.Proto(),
			VnodePolicy:  t.settings.VnodePolicy.Proto(),
			TargetVnodes: uint32(t.settings.TargetVnodes),
			Paused:       t.settings.Paused,
		},
	}
	for _, v := range t.vnodes {
		m.Vnodes = append(m.Vnodes, v.Proto())
	}
	if split, ok := t.Pending(); ok {
		m.Pending = &topologyv1.Split{Target: split.Target.Proto()}
	}
	for _, n := range t.nodes {
		m.Nodes = append(m.Nodes, &topologyv1.Node{
			Id: n.ID, Name: n.Name, State: n.State.Proto(), Attributes: placement.AttributesProto(n.Attributes),
		})
	}
	return m
}

// Proto converts the vnode.
func (v Vnode) Proto() *topologyv1.Vnode {
	return &topologyv1.Vnode{Id: v.ID, Token: v.Arc.Lo, Nodes: v.Nodes}
}

// Proto converts the epoch.
func (e Epoch) Proto() *topologyv1.Epoch {
	return &topologyv1.Epoch{Counter: e.Counter, Holder: e.Holder}
}

// EpochFromProto converts an epoch. Nil gives the lowest one.
func EpochFromProto(e *topologyv1.Epoch) Epoch {
	return Epoch{Counter: e.GetCounter(), Holder: e.GetHolder()}
}

// Proto converts the state.
func (s NodeState) Proto() topologyv1.NodeState {
	return topologyv1.NodeState_NODE_STATE_ACTIVE + topologyv1.NodeState(s)
}

// NodeStateFromProto converts a state. One that this release does not know counts as active, which
// moves no data.
func NodeStateFromProto(s topologyv1.NodeState) NodeState {
	switch s {
	case topologyv1.NodeState_NODE_STATE_DRAINING:
		return Draining
	case topologyv1.NodeState_NODE_STATE_REMOVED:
		return Removed
	default:
		return Active
	}
}
