package schedule

import (
	"slices"
	"time"

	"github.com/braid/braid/test/sim"
)

func diskOperations() []Operation {
	return []Operation{
		{"slow a disk", 2, func(t *Turn) {
			n, latency := t.AnyNode(), between(t.Rand, 20*time.Millisecond, 300*time.Millisecond)
			t.Notef("syncs of %s take %s", n, latency)
			n.Disk.SetLatency(latency)
			t.Outage()
			n.Disk.SetLatency(t.SyncLatency)
		}},
		{"hang a disk", 2, func(t *Turn) {
			n := t.AnyNode()
			t.Notef("hang the disk of %s", n)
			n.Disk.Hang()
			t.Outage()
			t.Outage()
			n.Disk.Resume()
		}},
		{"fail a sync", 2, func(t *Turn) {
			n, part := t.AnyNode(), pick(t.Rand, []string{"", sim.SegmentStore, sim.SegmentFiles, sim.RaftStore})
			t.Notef("fail a sync of %s in %q", n, part)
			t.spoil(n, func() { n.Disk.FailSync(part) })
		}},
		{"fill a disk", 1, func(t *Turn) {
			n, free := t.AnyNode(), pick(t.Rand, []int64{0, 1 << 20})
			t.Notef("leave %d bytes free on %s", free, n)
			t.spoil(n, func() { n.Disk.SetFree(free) })
		}},
		{"damage a file", 3, damageFile},
		{"wipe a node", 1, func(t *Turn) {
			if n := t.takeFragile(); n != nil {
				n.Wipe()
				t.recover(n)
			}
		}},
		{"lose a raft store", 2, loseRaftStore},
	}
}

// spoil gives a disk a fault for a while. The node may stop, and is then started again.
func (t *Turn) spoil(n *sim.Node, fault func()) {
	t.excuse(n)
	fault()
	t.Outage()
	n.Disk.Heal()
	t.Restart(n)
}

func (w *World) excuse(n *sim.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.excused[n] = true
}

// damageFile flips a bit in a segment, index or journal, or deletes one, and may restart the node
// so that it has to read the file.
func damageFile(t *Turn) {
	t.mu.Lock()
	var n *sim.Node
	if len(t.fragile) > 0 {
		n = pick(t.Rand, t.fragile)
		if files := n.Disk.Files(pick(t.Rand, []string{sim.SegmentFiles, sim.SegmentFiles, sim.JournalFiles})); len(files) > 0 {
			// The node may have removed the file meanwhile.
			if file := pick(t.Rand, files); t.Rand.IntN(3) == 0 {
				t.Notef("delete %s on %s: %v", file, n, n.Disk.Delete(file))
			} else {
				t.Notef("flip a bit of %s on %s: %v", file, n, n.Disk.FlipBit(file, t.Rand.Float64()))
			}
		}
	}
	t.mu.Unlock()
	if n != nil && t.Rand.IntN(2) == 0 {
		t.Bounce(n)
	}
}

// takeFragile picks a node to destroy, or returns nil. Its successor is spared, because the two
// could be replicas of one segment.
func (t *Turn) takeFragile() *sim.Node {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.fragile) == 0 {
		return nil
	}
	n := pick(t.Rand, t.fragile)
	t.fragile = slices.DeleteFunc(t.fragile, func(other *sim.Node) bool { return other == n })
	return n
}

// loseRaftStore takes a node's raft store when that does most harm: one peer has missed the latest
// changes and the others are down, so a replica that began afresh would give the peer its vote.
func loseRaftStore(t *Turn) {
	n := t.takeFragile()
	if n == nil {
		return
	}
	t.excuse(n)
	behind := pick(t.Rand, t.Others(n))
	behind.Isolate()
	t.Outage()
	witnesses := t.Others(n, behind)
	for _, witness := range witnesses {
		t.Down(witness)
	}
	n.Kill()
	t.Notef("delete the raft store of %s: %v", n, n.Disk.Delete(sim.RaftStore))
	behind.Rejoin()
	if n.Start() == nil && n.Process() != nil {
		t.T.Errorf("%s started without its raft store", n)
	}
	n.Wipe() // as its refusal says
	t.recover(append(witnesses, n)...)
}
