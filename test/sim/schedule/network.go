package schedule

import (
	"time"

	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

func networkOperations() []Operation {
	return []Operation{
		{"isolate a node", 2, func(t *Turn) {
			n := t.AnyNode()
			n.Isolate()
			t.Outage()
			n.Rejoin()
		}},
		{"part the nodes in two", 3, func(t *Turn) {
			nodes := shuffled(t.Rand, t.Nodes())
			cut := 1 + t.Rand.IntN(max(len(nodes)/2, 1))
			defer t.Partition(nodes[:cut], nodes[cut:])()
			t.Outage()
		}},
		{"cut one direction of a link", 3, func(t *Turn) {
			from, to := t.anyLink()
			t.Notef("cut %s to %s", from, to)
			t.Net.Cut(from, to)
			t.Outage()
			t.Net.Mend(from, to)
		}},
		{"slow a link", 2, func(t *Turn) {
			from, to := t.anyLink()
			delay := between(t.Rand, time.Millisecond, time.Second)
			t.Notef("delay %s to %s by %s", from, to, delay)
			t.Net.Delay(from, to, delay)
			t.Outage()
			t.Net.Delay(from, to, 0)
		}},
		{"reset a link's connections", 2, func(t *Turn) {
			a, b := t.anyLink()
			t.Notef("reset %s and %s", a, b)
			t.Net.Reset(a, b)
		}},
		{"drop or hold a procedure", 4, func(t *Turn) {
			rule := pick(t.Rand, []func(sim.Match) *sim.Rule{t.Drop, t.Hold})(t.anyStep(t.AnyNode()))
			t.Outage()
			rule.Lift()
		}},
	}
}

// anyLink picks two hosts, one of which may be the clients'.
func (t *Turn) anyLink() (from, to string) {
	hosts := []string{sim.ClientHost}
	for _, n := range t.Nodes() {
		hosts = append(hosts, n.Name)
	}
	shuffled(t.Rand, hosts)
	return hosts[0], hosts[1]
}

// anyStep picks the requests or the replies of a step in writing, sealing or healing.
func (t *Turn) anyStep(servers ...*sim.Node) sim.Match {
	procedure := pick(t.Rand, []string{
		logv1connect.BatchServiceAppendProcedure,
		logv1connect.RouteServiceRouteProcedure,
		replicationv1connect.PeerFollowerServiceReplicateProcedure,
		replicationv1connect.PeerPrimaryServiceLeadProcedure,
		replicationv1connect.PeerPrimaryServiceCloseProcedure,
		replicationv1connect.PeerCopyServiceFenceProcedure,
		replicationv1connect.PeerCopyServiceFillProcedure,
		replicationv1connect.PeerCopyServiceFetchBatchesProcedure,
	})
	if t.Rand.IntN(2) == 0 {
		t.Notef("aim at the requests of %s to %v", procedure, servers)
		return sim.Requests(procedure, servers...)
	}
	t.Notef("aim at the replies of %s from %v", procedure, servers)
	return sim.Replies(procedure, servers...)
}
