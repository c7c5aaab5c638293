package router

import (
	"cmp"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/fault"
	"github.com/braid/braid/internal/shortcut"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
)

// The fields by which a request says where it belongs, in order of precedence.
type (
	byVnode interface{ GetVnode() uint32 }
	byTopic interface{ GetTopic() string }
	byName  interface{ GetName() string }
	// withNodes names the replicas of a vnode that the ring may not have yet.
	withNodes interface{ GetNodes() []string }
)

// ErrNotFormed is the answer of a node that has no ring.
var ErrNotFormed = fault.New(logv1.Reason_REASON_NOT_FORMED,
	"the cluster is not formed, or this node has not reached it yet; run `braid cluster init` once, or check the node's --join")

func addressed(request proto.Message) bool {
	switch request.(type) {
	case byVnode, byTopic, byName:
		return true
	default:
		return false
	}
}

// search is what one call has learnt about where its coordinator is.
type search struct {
	turn   int    // goes round the vnode's nodes while nothing better is known
	failed string // the node of the last attempt
	hint   string // the coordinator according to that node
	moving bool   // the vnode of the last attempt disowned the topic
}

// learn takes in a failed attempt, and reports whether the next can follow at once.
func (s *search) learn(node string, err error) bool {
	hint, followed := fault.Detail(err).GetCoordinator(), s.hint != ""
	*s = search{turn: s.turn, failed: node, moving: !s.moving && fault.Reason(err) == logv1.Reason_REASON_MOVING}
	if hint != node && !followed {
		s.hint = hint
	}
	return s.hint != ""
}

// choose picks the vnode and the node for a call's next attempt.
func (r *Router) choose(request proto.Message, s *search) (vnode ring.Vnode, node string, err error) {
	topology, ok := r.Ring()
	if !ok {
		return vnode, "", ErrNotFormed
	}
	target := locate(topology, request, s.moving)
	if len(target.Nodes) == 0 {
		return vnode, "", connect.Errorf(connect.CodeUnavailable, "ring version %d, the newest here, has no vnode %d", topology.Version(), target.ID)
	}
	remembered, _ := r.leaders.Load(target.ID)
	likely, _ := remembered.(string)
	if likely = cmp.Or(s.hint, r.Leader(target.ID), likely); likely != "" && likely != s.failed {
		return target, likely, nil
	}
	s.turn++
	return target, target.Nodes[s.turn%len(target.Nodes)], nil
}

// locate finds a request's vnode. The source of a split gives up its arc before the ring says
// so, and a call that it disowns tries the target: it need not wait for the rebalancer.
func locate(topology ring.Topology, request proto.Message, moving bool) ring.Vnode {
	split, pending := topology.Pending()
	if request, ok := request.(byVnode); ok {
		if vnode, ok := topology.Vnode(request.GetVnode()); ok {
			return vnode
		}
		vnode := ring.Vnode{ID: request.GetVnode()}
		if install, ok := request.(withNodes); ok {
			vnode.Nodes = install.GetNodes()
		}
		return vnode
	}
	name := shortcut.Topic(request)
	if moving && pending && split.Target.Arc.Contains(keyspace.HashString(name)) {
		return split.Target
	}
	return topology.Route(name)
}
