// Package ring is the cluster's routing topology as a versioned value: which vnode owns which arc
// of the hash space, which nodes hold each vnode, and the split in flight.
//
// A Topology is immutable. Each change returns the next version, and Merge picks the same winner
// on every node whatever the order of gossip. The package does no I/O, and does not decide who
// may write: only the lease holder should call the methods that raise the version.
package ring

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/placement"
)

// MaxVnodes is the most vnodes that a ring may have.
const MaxVnodes = 1024

// Topology is one version of the ring. The zero value means "no ring" and loses every merge.
// It is safe for concurrent use. Slices and maps that its methods return are shared: read only.
type Topology struct {
	cluster  string
	version  uint64
	epoch    Epoch
	etcd     string
	vnodes   []Vnode // tile the hash space, in order
	pending  Split   // Target.ID is 0 when there is none
	nextID   uint32
	nodes    []Node // in id order
	settings Settings
	forming  bool

	// The wire form as received, so that fields of a newer release survive gossip.
	encoded []byte
}

// Vnode is a shard of the names: the arc that it owns and the nodes that hold its replicas.
type Vnode struct {
	ID    uint32
	Arc   keyspace.Span
	Nodes []string
}

// Split is the intent to give Target, a new vnode, the upper part of the arc of vnode Source.
type Split struct {
	Source uint32
	Target Vnode
}

// NodeState says whether a node may hold data.
type NodeState int

// The states. A removed node never returns to another.
const (
	Active NodeState = iota
	Draining
	Removed
)

// String is the state's name in lower case.
func (s NodeState) String() string { return [...]string{"active", "draining", "removed"}[s] }

// Node is a storage node as last seen.
type Node struct {
	ID         string
	Name       string
	State      NodeState
	Attributes map[string]string
}

// Equal reports whether two records say the same.
func (n Node) Equal(other Node) bool {
	return n.ID == other.ID && n.Name == other.Name && n.State == other.State &&
		maps.Equal(n.Attributes, other.Attributes)
}

// Settings is what the operator has asked of the cluster.
type Settings struct {
	// TopicPolicy places the segments of topics that have no policy of their own.
	TopicPolicy placement.Policy
	// VnodePolicy places vnode replicas.
	VnodePolicy placement.Policy
	// TargetVnodes is the number of vnodes that splits should reach.
	TargetVnodes int
	// Paused stops automatic moves and replacement.
	Paused bool
}

// IsZero reports whether t is no ring at all.
func (t Topology) IsZero() bool { return t.encoded == nil }

// ClusterID names the cluster. It never changes.
func (t Topology) ClusterID() string { return t.cluster }

// Version rises with every change.
func (t Topology) Version() uint64 { return t.version }

// Digest tells apart two rings of one version.
func (t Topology) Digest() uint64 { return keyspace.Hash(t.encoded) }

// Epoch is the tenure of the lease holder that wrote t.
func (t Topology) Epoch() Epoch { return t.epoch }

// Etcd identifies the etcd whose lease holder may write the next version.
func (t Topology) Etcd() string { return t.etcd }

// Forming reports whether the first vnodes are still being started.
func (t Topology) Forming() bool { return t.forming }

// Settings returns what the operator has asked for.
func (t Topology) Settings() Settings { return t.settings }

// Pending returns the split in flight. Routing ignores it until the ring advances.
func (t Topology) Pending() (Split, bool) { return t.pending, t.pending.Target.ID != 0 }

// NextVnodeID is an id that no vnode or split has had.
func (t Topology) NextVnodeID() uint32 { return t.nextID }

// Retired reports whether an id has been spent and names nothing now: the target of an aborted
// split, or a vnode that another has replaced.
func (t Topology) Retired(id uint32) bool {
	return id < t.nextID && id != t.pending.Target.ID && t.index(id) < 0
}

// Vnodes returns every vnode in token order.
func (t Topology) Vnodes() []Vnode { return t.vnodes }

// Vnode finds a vnode by id.
func (t Topology) Vnode(id uint32) (Vnode, bool) {
	i := t.index(id)
	if i < 0 {
		return Vnode{}, false
	}
	return t.vnodes[i], true
}

func (t Topology) index(id uint32) int {
	return slices.IndexFunc(t.vnodes, func(v Vnode) bool { return v.ID == id })
}

// Placed returns, in token order, the vnodes that have nodes through which to reach them.
func (t Topology) Placed() []Vnode {
	return slices.DeleteFunc(slices.Clone(t.vnodes), func(v Vnode) bool { return len(v.Nodes) == 0 })
}

// Servers maps each placed vnode to one of its nodes, which can name the leader.
func (t Topology) Servers() map[uint32]string {
	servers := make(map[uint32]string, len(t.vnodes))
	for _, v := range t.Placed() {
		servers[v.ID] = v.Nodes[0]
	}
	return servers
}

// Route returns the vnode whose arc holds the hash of name, or the zero Vnode if t is zero.
func (t Topology) Route(name string) Vnode { return t.Owner(keyspace.HashString(name)) }

// Owner is Route for a hash.
func (t Topology) Owner(hash uint64) Vnode {
	i, _ := slices.BinarySearchFunc(t.vnodes, hash, func(v Vnode, h uint64) int { return cmp.Compare(v.Arc.Hi, h) })
	if i == len(t.vnodes) {
		return Vnode{}
	}
	return t.vnodes[i]
}

// Nodes returns the storage nodes that the cluster has met, removed ones too, in id order.
func (t Topology) Nodes() []Node { return t.nodes }

// Node finds a storage node by id.
func (t Topology) Node(id string) (Node, bool) {
	i, ok := findNode(t.nodes, id)
	if !ok {
		return Node{}, false
	}
	return t.nodes[i], true
}

func findNode(nodes []Node, id string) (int, bool) {
	return slices.BinarySearchFunc(nodes, id, func(n Node, id string) int { return cmp.Compare(n.ID, id) })
}

// State returns a node's state. One that the ring has not met is active.
func (t Topology) State(id string) NodeState {
	n, _ := t.Node(id)
	return n.State
}

// Compare orders rings by version. One writer never produces two of a version, but a clash is
// still settled alike everywhere: by epoch, then by content.
func (t Topology) Compare(other Topology) int {
	if c := cmp.Or(cmp.Compare(t.version, other.version), t.epoch.Compare(other.epoch)); c != 0 {
		return c
	}
	return bytes.Compare(t.encoded, other.encoded)
}

// Merge returns the newer of two rings. It is commutative, associative and idempotent.
func Merge(a, b Topology) Topology {
	if a.Compare(b) < 0 {
		return b
	}
	return a
}
