package store_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/services/replication/store"
)

// promise is what the store has told its callers of one copy.
type promise struct {
	end                      uint64
	known, sealed            bool
	deleting, deleted, trims bool
}

// crashTest drives a store at random, and cuts the power within one of its disk operations.
// A seed repeats the calls and the faults, but not how the store's goroutines interleave.
type crashTest struct {
	*rig
	random   *rand.Rand
	segments []*segment

	state    sync.Mutex
	writers  map[*segment]*writer
	promises map[*segment]promise
}

func TestNoCrashOrFailedWriteBreaksAPromise(t *testing.T) {
	for seed := range uint64(150) {
		run(t, func(t *testing.T, r *rig) {
			defer func() {
				if t.Failed() {
					t.Logf("seed %d", seed)
				}
			}()
			c := &crashTest{rig: r, random: rand.New(rand.NewPCG(seed, 0)), promises: map[*segment]promise{}}
			for range 3 {
				c.boot()
			}
			for _, g := range c.segments {
				c.check(g, c.promises[g])
			}
		})
	}
}

// boot runs the store until its power is cut, and starts it again on what survived.
func (c *crashTest) boot() {
	var (
		faults    = rand.New(rand.NewPCG(c.random.Uint64(), 0))
		countdown = c.random.IntN(250)
		failures  = []int{0, 0, 3}[c.random.IntN(3)]
		survived  *vfs.MemFS
		promised  map[*segment]promise
	)
	c.writers = map[*segment]*writer{}
	cut := func() {
		// Promises are noted first, so each was made before the cut.
		promised = maps.Clone(c.promises)
		for g, w := range c.writers {
			if p, end := promised[g], w.acked(); !p.trims && end > max(p.end, g.Base) {
				p.end, p.known = end, true
				promised[g] = p
			}
		}
		survived = c.mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: []int{0, 30, 70, 100}[faults.IntN(4)], RNG: faults})
	}
	c.inject(func(op errorfs.Op) error {
		c.state.Lock()
		defer c.state.Unlock()
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead {
			return nil
		}
		if countdown--; countdown < 0 && survived == nil {
			cut()
		}
		if faults.IntN(100) < failures {
			return syscall.ENOSPC
		}
		return nil
	})
	for range 3 {
		sizes := make([]int, 24)
		for i := range sizes {
			sizes[i] = []int{small, small, 3000, 5000, 9000}[c.random.IntN(5)]
		}
		g := newSegment(uint64(len(c.segments)), sizes...)
		w := c.create(g)
		c.segments = append(c.segments, g)
		c.state.Lock()
		c.writers[g] = w
		c.state.Unlock()
	}
	for alive, steps := true, 0; alive; steps++ {
		c.step()
		c.state.Lock()
		if survived == nil && steps == 100 {
			cut()
		}
		alive = survived == nil
		c.state.Unlock()
	}
	c.stop()
	c.onSync(nil)
	c.mem, c.promises = survived, promised
	require.NoError(c.t, c.launch(false))
}

func (c *crashTest) step() {
	g := c.segments[c.random.IntN(len(c.segments))]
	ctx, p := c.t.Context(), c.promises[g]
	switch n := c.random.IntN(100); {
	case n < 70:
		g = c.segments[len(c.segments)-1-c.random.IntN(3)]
		if w := c.writers[g]; w.End() < g.end() {
			_ = w.Append(g.batches[g.number(w.End())])
		}
	case n < 86:
		synctest.Wait()
	case n < 88:
		time.Sleep(time.Second)
	case n < 92:
		if answer, err := c.Fence(ctx, g.Spec); err == nil && answer.State != store.Unknown {
			require.GreaterOrEqual(c.t, answer.End, p.end)
			c.note(g, func(p *promise) { p.known, p.end = true, max(p.end, min(answer.End, c.ceiling(g, *p))) })
		}
	case n < 96:
		end := g.offset(c.random.IntN(len(g.batches)))
		if p.deleting {
			// A delete cut short leaves damage, and a rebuilt copy holds only what it is told to.
			// No sealer names an end below what was acknowledged.
			end = max(end, p.end)
		}
		if c.Fill(ctx, g.Spec, end, g.fetch) == nil {
			c.note(g, func(p *promise) { p.known, p.end = true, max(p.end, min(end, c.ceiling(g, *p))) })
		}
	case n < 99:
		if !p.trims {
			c.note(g, func(p *promise) { p.trims, p.end = true, max(p.end, g.Base) })
		}
		if c.Seal(ctx, g.ID, c.promises[g].end) == nil {
			c.note(g, func(p *promise) { p.known, p.sealed = true, true })
		}
	default:
		c.note(g, func(p *promise) { p.deleting = true })
		if c.Delete(ctx, g.ID, 9) == nil {
			c.note(g, func(p *promise) { p.known, p.deleted = true, true })
		}
	}
}

// ceiling is the most that can be promised of a copy: once a seal is under way, its end.
func (c *crashTest) ceiling(g *segment, p promise) uint64 {
	if p.trims {
		return p.end
	}
	return g.end()
}

func (c *crashTest) note(g *segment, change func(*promise)) {
	c.state.Lock()
	defer c.state.Unlock()
	p := c.promises[g]
	change(&p)
	c.promises[g] = p
}

func (c *crashTest) check(g *segment, p promise) {
	if p.known {
		_, err := c.Create(g.Spec, nil)
		require.ErrorIs(c.t, err, store.ErrFenced)
	}
	if p.deleted {
		require.NotContains(c.t, slices.Collect(c.Copies()), g.Spec)
		require.NotContains(c.t, c.list("segments"), g.path())
	}
	answer := c.fence(g)
	if answer.State == store.Unknown {
		require.True(c.t, p.deleting, "a power cut is not damage")
		return
	}
	require.GreaterOrEqual(c.t, answer.End, p.end)
	if p.sealed {
		require.Equal(c.t, p.end, answer.End)
	}
	if answer.State == store.Held {
		c.requireHolds(g, g.number(answer.End))
	}
}
