package rpc

import (
	"net/http"
	"strings"
)

// Class is a kind of traffic. Each has its own connection to an address, so
// that a bulk transfer never delays a heartbeat.
type Class int

// The classes of traffic.
const (
	Control   Class = iota // metadata and administration
	Gossip                 // probes and membership
	Raft                   // vnode consensus
	Append                 // producer to primary, each stream on a duplex connection
	Replicate              // primary to follower, likewise
	Read                   // replica to consumer
	Copy                   // snapshots and segment copies
	classes
)

// Target says where a call goes.
type Target struct {
	// Node is the id of the node that must answer. Empty means whichever
	// process listens at Addr.
	Node string
	// Addr is the host and port to connect to.
	Addr string
	// Via says that Addr is any member, which forwards the call to Node.
	Via bool
}

// The headers by which a call names its target.
const (
	HeaderCluster = "Braid-Cluster"
	HeaderNode    = "Braid-Node"
	HeaderVia     = "Braid-Via"
	// HeaderForwarded marks a call that a node has passed on, and holds the
	// address that it came from. Such a call is never passed on again.
	HeaderForwarded = "Braid-Forwarded"
)

// FromNode reports whether a call's headers say that a node made it for its own
// purposes. It is a claim, not proof.
func FromNode(header interface{ Get(string) string }) bool {
	return header.Get(HeaderCluster) != "" && header.Get(HeaderForwarded) == ""
}

// stamp names the target in a request's headers.
func (t Target) stamp(header http.Header, cluster string) {
	if cluster != "" {
		header[HeaderCluster] = []string{cluster}
	}
	if t.Node != "" {
		header[HeaderNode] = []string{t.Node}
	}
	if t.Via {
		header[HeaderVia] = []string{"1"}
	}
}

// IsPeerProcedure reports whether procedure, a path such as
// "/braid.replication.v1.PeerRaftService/Step", is for the cluster's own
// processes only. Those are the services whose name starts with Peer.
func IsPeerProcedure(procedure string) bool {
	service, _, _ := strings.Cut(strings.TrimPrefix(procedure, "/"), "/")
	return strings.HasPrefix(service[strings.LastIndexByte(service, '.')+1:], "Peer")
}
