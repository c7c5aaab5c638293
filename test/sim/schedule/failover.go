package schedule

import (
	"slices"
	"time"

	"github.com/braid/braid/internal/notify"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/test/sim"
)

// failoverOperations aim at the moments that blind faults seldom hit.
func failoverOperations() []Operation {
	return []Operation{
		{"crash a primary", 3, func(t *Turn) {
			if replicas := t.openReplicas(); replicas != nil {
				t.Bounce(replicas[0])
			}
		}},
		{"crash a primary whose followers differ", 4, crashOverUnevenCopies},
		{"cut all power just after an acknowledgement", 3, crashAfterAcknowledgement},
		{"crash a node in the middle of a step", 4, crashInStep},
		{"hide a working primary from its coordinator", 3, func(t *Turn) {
			if replicas := t.openReplicas(); replicas != nil {
				t.Notef("hide %s", replicas[0])
				defer t.HidePrimary(replicas[0]).Lift()
				time.Sleep(time.Second)
				t.Outage()
			}
		}},
	}
}

// openReplicas picks an open segment, and returns its nodes with the primary first, or nil.
func (t *Turn) openReplicas() []*sim.Node {
	described, _ := t.Topics().DescribeTopic(t.Ctx, &logv1.DescribeTopicRequest{Name: MainTopic})
	for _, segment := range shuffled(t.Rand, described.GetSegments()) {
		if replicas := t.NodesOf(segment); segment.GetState() == logv1.SegmentState_SEGMENT_STATE_OPEN && !slices.Contains(replicas, nil) {
			return replicas
		}
	}
	return nil
}

// crashOverUnevenCopies leaves as many followers behind as a quorum can spare, and has them be the
// first to answer the fence.
func crashOverUnevenCopies(t *Turn) {
	replicas := t.openReplicas()
	if len(replicas) < 3 {
		return
	}
	followers, spare := shuffled(t.Rand, replicas[1:]), (len(replicas)-1)/2
	t.Notef("starve %v of what %s ships", followers[:spare], replicas[0])
	starve := t.Hold(sim.Requests(replicationv1connect.PeerFollowerServiceReplicateProcedure, followers[:spare]...))
	late := t.Hold(sim.Replies(replicationv1connect.PeerCopyServiceFenceProcedure, followers[spare:]...))
	time.Sleep(between(t.Rand, 50*time.Millisecond, 400*time.Millisecond))
	replicas[0].Kill()
	time.Sleep(between(t.Rand, 50*time.Millisecond, 400*time.Millisecond))
	starve.Lift()
	late.Lift()
	t.recover(replicas[0])
}

// crashAfterAcknowledgement slows every disk but one, cuts all power as the next acknowledgement
// arrives, and brings the fast disk back last. Only a true quorum of syncs survives that.
func crashAfterAcknowledgement(t *Turn) {
	fast := t.AnyNode()
	slow := t.Others(fast)
	for _, n := range slow {
		n.Disk.SetLatency(100 * time.Millisecond)
	}
	time.Sleep(100 * time.Millisecond)
	answer := t.Once(sim.Replies(logv1connect.BatchServiceAppendProcedure), func(sim.Message) {})
	notify.Wait(t.Ctx, answer.Hit(), time.Second)
	answer.Lift()
	time.Sleep(time.Microsecond) // the acknowledgement travels
	for _, n := range t.Nodes() {
		t.checkAlive(n)
		n.Crash()
		n.Disk.SetLatency(t.SyncLatency)
	}
	for _, n := range slow {
		t.Restart(n)
	}
	t.recover(fast)
}

// crashInStep brings down the caller or the server of the next message of some step.
func crashInStep(t *Turn) {
	struck, caller, own := make(chan *sim.Node, 1), t.Rand.IntN(2) == 0, t.fork()
	rule := t.Once(t.anyStep(), func(m sim.Message) {
		victim := t.Node(m.Server)
		if caller && m.Caller != sim.ClientHost {
			victim = t.Node(m.Caller)
		}
		own.Down(victim)
		struck <- victim
	})
	defer rule.Lift()
	select {
	case victim := <-struck:
		t.recover(victim)
	case <-time.After(time.Second):
	}
}
