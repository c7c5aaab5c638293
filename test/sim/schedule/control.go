package schedule

import (
	"slices"
	"time"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/gen/braid/topology/v1/topologyv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/test/sim"
)

// Runs stay small, so that there can be many.
const (
	maxNodes  = 6
	maxVnodes = 4
)

// controlOperations move and split vnodes, and disturb the lease while they do. Whatever of that is
// begun must be finished once the faults end.
func controlOperations() []Operation {
	operations := []Operation{
		{"add a node", 1, func(t *Turn) {
			t.addNode()
			_, err := t.Rebalancer().Apply(t.Ctx, &rebalancerv1.ApplyRequest{})
			t.Notef("apply: %v", err)
		}},
		{"drain a node", 2, drain},
		{"split a vnode", 3, splitVnode},
		{"crash the lease holder in the middle of a step", 2, crashHolder},
		{"expire the lease", 1, func(t *Turn) { t.Etcd.ExpireLease() }},
		{"stop etcd", 1, func(t *Turn) {
			t.Etcd.SetDown(true)
			t.Outage()
			t.Etcd.SetDown(false)
		}},
		{"wipe etcd", 1, func(t *Turn) { t.Etcd.Wipe() }},
		{"restore an old copy of etcd", 1, func(t *Turn) {
			backup := t.Etcd.Backup()
			t.Outage()
			t.Etcd.Restore(backup)
		}},
	}
	for i, op := range operations {
		operations[i].Run = func(t *Turn) {
			t.AtEnd(t.Settle)
			op.Run(t)
		}
	}
	return operations
}

func (t *Turn) addNode() {
	if len(t.Nodes()) < maxNodes {
		t.Restart(t.AddNode())
		time.Sleep(200 * time.Millisecond) // for gossip
	}
}

// drain makes room if it must, and then cancels the drain, completes it, or leaves it running.
func drain(t *Turn) {
	n := t.AnyNode()
	if len(t.Nodes()) == t.Replicas {
		t.addNode()
	}
	_, err := t.Rebalancer().Drain(t.Ctx, &rebalancerv1.DrainRequest{Node: n.Name})
	t.Notef("drain %s: %v", n, err)
	t.Outage()
	switch t.Rand.IntN(3) {
	case 0:
		_, err = t.Rebalancer().Drain(t.Ctx, &rebalancerv1.DrainRequest{Node: n.Name, Cancel: true})
		t.Notef("cancel the drain of %s: %v", n, err)
	case 1:
		_, err = t.Rebalancer().Remove(t.Ctx, &rebalancerv1.RemoveRequest{Node: n.Name})
		t.Notef("remove %s: %v", n, err)
		t.replenish()
	}
}

// replenish adds a node if too few are left. A node that is down can be removed though its drain
// was refused, and the rebalancer then rightly waits for another.
func (t *Turn) replenish() {
	current := t.Ring()
	active := slices.DeleteFunc(t.Nodes(), func(n *sim.Node) bool { return current.State(n.ID()) != ring.Active })
	if len(active) < t.Replicas {
		t.Restart(t.AddNode())
	}
}

func splitVnode(t *Turn) {
	_, err := t.Rebalancer().Reshard(t.Ctx, &rebalancerv1.ReshardRequest{Vnodes: uint32(min(len(t.Ring().Vnodes())+1, maxVnodes))})
	t.Notef("reshard: %v", err)
	if t.Rand.IntN(4) == 0 {
		_, err = t.Rebalancer().AbortReshard(t.Ctx, &rebalancerv1.AbortReshardRequest{})
		t.Notef("abort the reshard: %v", err)
	}
}

// crashHolder begins a split or a drain, and brings the holder down at one of its calls.
func crashHolder(t *Turn) {
	work, procedures := splitVnode, []string{
		topologyv1connect.PeerTopologyServicePublishProcedure,
		replicationv1connect.PeerVnodeServiceFormVnodeProcedure,
		replicationv1connect.PeerCoordinatorServiceSplitVnodeProcedure,
		replicationv1connect.PeerCoordinatorServiceInstallArcProcedure,
	}
	if t.Rand.IntN(2) == 0 {
		work, procedures = drain, []string{
			replicationv1connect.PeerVnodeServiceAddReplicaProcedure,
			replicationv1connect.PeerVnodeServiceRemoveReplicaProcedure,
		}
	}
	step, own := pick(t.Rand, []func(string, ...*sim.Node) sim.Match{sim.Requests, sim.Replies})(pick(t.Rand, procedures)), t.fork()
	victim := make(chan *sim.Node, 1)
	rule := t.Once(step, func(sim.Message) {
		if holder := t.Node(t.Etcd.Holder()); holder != nil {
			own.Down(holder)
			victim <- holder
		}
	})
	defer rule.Lift()
	work(t)
	select {
	case holder := <-victim:
		t.recover(holder)
	case <-time.After(time.Second):
	}
}
