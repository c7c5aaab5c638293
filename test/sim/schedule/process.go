package schedule

import (
	"errors"
	"sync"

	"github.com/braid/braid/test/sim"
)

func processOperations() []Operation {
	return []Operation{
		{"crash a node", 4, func(t *Turn) { t.Bounce(t.AnyNode()) }},
		{"crash every node", 2, func(t *Turn) { t.Bounce(t.Nodes()...) }},
		{"restart a node gracefully", 2, func(t *Turn) {
			n := t.AnyNode()
			_ = n.Stop() // other faults may spoil the hand-over
			t.Restart(n)
		}},
		{"pause a node", 2, func(t *Turn) {
			n := t.AnyNode()
			n.Pause()
			t.Outage()
			n.Resume()
		}},
	}
}

// Bounce brings nodes down at one instant, and starts each after an outage of its own.
func (t *Turn) Bounce(nodes ...*sim.Node) {
	for _, n := range nodes {
		t.Down(n)
	}
	t.recover(nodes...)
}

func (t *Turn) recover(nodes ...*sim.Node) {
	var starting sync.WaitGroup
	defer starting.Wait()
	for _, n := range nodes {
		own := t.fork()
		starting.Go(func() {
			own.Outage()
			own.Restart(n)
		})
	}
}

// Down kills a node, or cuts its power and with that some or all of what it had not synced.
func (t *Turn) Down(n *sim.Node) {
	t.checkAlive(n)
	if kept := pick(t.Rand, []int{0, 0, 50, 100}); kept == 100 {
		n.Kill()
	} else {
		n.CrashKeeping(kept)
	}
}

// Restart starts a node unless it runs. Only a disk fault excuses a refusal.
func (w *World) Restart(n *sim.Node) {
	w.checkAlive(n)
	if err := n.Start(); err != nil && !errors.Is(err, sim.ErrKilled) {
		w.checkAlive(n)
	}
}

// checkAlive fails the test if a node has stopped by itself without a disk fault.
func (w *World) checkAlive(n *sim.Node) {
	err := n.Err()
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil && !w.excused[n] {
		w.T.Errorf("%s stopped with a sound disk: %v", n, err)
	}
}
