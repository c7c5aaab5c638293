package ring

import (
	"errors"
	"fmt"
	"slices"

	"github.com/braid/braid/pkg/keyspace"
)

// Genesis describes a new cluster.
type Genesis struct {
	ClusterID string
	Etcd      string
	Epoch     Epoch
	// Vnodes tile the hash space, in order, and have distinct ids above 0.
	Vnodes   []Vnode
	Nodes    []Node
	Settings Settings
}

// New returns the ring at version 0: forming, and with no split pending.
func New(g Genesis) (Topology, error) {
	t := Topology{cluster: g.ClusterID, etcd: g.Etcd, epoch: g.Epoch, settings: g.Settings, forming: true}
	t.nodes = upsert(nil, g.Nodes)
	return t.withVnodes(g.Vnodes)
}

// Advance returns the next version with the given vnodes. It clears a pending split, which the
// vnodes are taken to reflect.
func (t Topology) Advance(vnodes []Vnode) (Topology, error) {
	t.version++
	t.pending = Split{}
	return t.withVnodes(vnodes)
}

func (t Topology) withVnodes(vnodes []Vnode) (Topology, error) {
	for i, v := range vnodes {
		// The sum wraps to 0 after the last arc.
		if v.Arc.Hi+1 != vnodes[(i+1)%len(vnodes)].Arc.Lo {
			return Topology{}, fmt.Errorf("the arc of vnode %d does not end where the next one begins", v.ID)
		}
		t.nextID = max(t.nextID, v.ID+1)
	}
	t.vnodes = vnodes
	return FromProto(t.message())
}

// BeginSplit returns the next version, with the intent that a new vnode take the hashes from
// token up, of the arc that holds it. Routing is unchanged.
func (t Topology) BeginSplit(id uint32, token uint64, nodes []string) (Topology, error) {
	if pending, ok := t.Pending(); ok {
		return Topology{}, fmt.Errorf("the split of vnode %d is still pending", pending.Source)
	}
	if id < t.nextID {
		return Topology{}, fmt.Errorf("vnode id %d has been used", id)
	}
	t.pending = Split{Target: Vnode{ID: id, Arc: keyspace.Span{Lo: token}, Nodes: nodes}}
	t.nextID = id + 1
	return t.next()
}

// CompleteSplit advances the ring to the outcome of the pending split.
func (t Topology) CompleteSplit() (Topology, error) {
	split, ok := t.Pending()
	if !ok {
		return Topology{}, errors.New("no split is pending")
	}
	i := t.index(split.Source)
	vnodes := slices.Insert(slices.Clone(t.vnodes), i+1, split.Target)
	vnodes[i].Arc.Hi = split.Target.Arc.Lo - 1
	return t.Advance(vnodes)
}

// ClearPending returns the next version with the same vnodes and no intent: an aborted split.
func (t Topology) ClearPending() (Topology, error) {
	t.pending = Split{}
	return t.next()
}

// WithPlacements returns the next version, in which the named vnodes are on the given nodes.
// Like every change below, it keeps a pending split.
func (t Topology) WithPlacements(placements map[uint32][]string) (Topology, error) {
	t.vnodes = slices.Clone(t.vnodes)
	for id, nodes := range placements {
		i := t.index(id)
		if i < 0 {
			return Topology{}, fmt.Errorf("the ring has no vnode %d", id)
		}
		t.vnodes[i].Nodes = nodes
	}
	return t.next()
}

// WithEpoch returns the next version under a higher epoch.
func (t Topology) WithEpoch(epoch Epoch) (Topology, error) {
	if epoch.Compare(t.epoch) <= 0 {
		return Topology{}, fmt.Errorf("epoch %d is not above the ring's, which is %d", epoch.Counter, t.epoch.Counter)
	}
	t.epoch = epoch
	return t.next()
}

// Adopt returns a version that names another etcd, under an epoch from Epoch.NextEra. The version
// leaps too: a holder on the former etcd goes on writing until it hears of the adoption, and must
// not catch up meanwhile.
func (t Topology) Adopt(etcd string, epoch Epoch) (Topology, error) {
	t.etcd = etcd
	t.version += eraLength - 1
	return t.WithEpoch(epoch)
}

// WithNodes returns the next version with the given nodes added or replaced.
func (t Topology) WithNodes(nodes ...Node) (Topology, error) {
	for _, n := range nodes {
		if t.State(n.ID) == Removed && n.State != Removed {
			return Topology{}, fmt.Errorf("node %s has been removed for good", n.Name)
		}
	}
	t.nodes = upsert(slices.Clone(t.nodes), nodes)
	return t.next()
}

func upsert(into, nodes []Node) []Node {
	for _, n := range nodes {
		if i, ok := findNode(into, n.ID); ok {
			into[i] = n
		} else {
			into = slices.Insert(into, i, n)
		}
	}
	return into
}

// WithSettings returns the next version with other settings.
func (t Topology) WithSettings(settings Settings) (Topology, error) {
	t.settings = settings
	return t.next()
}

// Formed returns the next version, no longer forming.
func (t Topology) Formed() (Topology, error) {
	t.forming = false
	return t.next()
}

// next passes the changed copy through the wire form, which validates it and detaches it from
// the caller's slices.
func (t Topology) next() (Topology, error) {
	t.version++
	return FromProto(t.message())
}
