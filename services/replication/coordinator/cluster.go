package coordinator

import (
	"maps"
	"slices"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
)

// node is a replication node as the ring and membership tell of it.
type node struct {
	placement.Node
	name, address string
	state         ring.NodeState
	alive         bool
}

// cluster is the ring and the replication nodes at one moment.
type cluster struct {
	topology ring.Topology
	nodes    map[string]node
}

func (s *Service) cluster() cluster {
	topology, _ := s.Directory.Ring()
	cl := cluster{topology: topology, nodes: map[string]node{}}
	for _, n := range topology.Nodes() {
		cl.nodes[n.ID] = node{ID: n.ID, Attributes: n.Attributes, name: n.Name, state: n.State}
	}
	for _, m := range s.Directory.Members() {
		if slices.Contains(m.GetServices(), membershipv1.Service_SERVICE_REPLICATION) {
			cl.nodes[m.GetId()] = node{
				ID: m.GetId(), Attributes: m.GetAttributes(), name: m.GetName(), address: m.GetClientAddress(),
				state: topology.State(m.GetId()), alive: m.GetStatus() != membershipv1.Status_STATUS_DEAD,
			}
		}
	}
	return cl
}

// node knows every id: one that nobody has told of is active, and down.
func (cl cluster) node(id string) node {
	n := cl.nodes[id]
	n.ID = id
	return n
}

func (cl cluster) all() []node { return slices.Collect(maps.Values(cl.nodes)) }

func (cl cluster) placed(segment *logv1.Segment) []placement.Node {
	var nodes []placement.Node
	for _, id := range metadata.Nodes(segment) {
		nodes = append(nodes, cl.node(id).Node)
	}
	return nodes
}

func (cl cluster) policy(settings *logv1.TopicSettings) placement.Policy {
	return placement.PolicyFromProto(settings.GetPlacement()).Over(cl.topology.Settings().TopicPolicy)
}

// public is a node as clients are told of it.
func (n node) public() *logv1.Node {
	return &logv1.Node{Id: n.ID, Address: n.address, Alive: n.alive, Attributes: n.Attributes}
}

func (n node) shortOfDisk() bool { return n.Attributes[placement.DiskAttribute] == placement.DiskLow }

// welcoming reports whether the node should be given new copies.
func (n node) welcoming() bool { return n.alive && n.state == ring.Active && !n.shortOfDisk() }

// atLastResort is the node as a candidate that placement does not pass over for its disk.
func (n node) atLastResort() placement.Node {
	attributes := maps.Clone(n.Attributes)
	delete(attributes, placement.DiskAttribute)
	return placement.Node{ID: n.ID, Attributes: attributes}
}
