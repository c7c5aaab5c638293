package rafthost_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"

	"github.com/braid/braid/internal/rpc/memnet"
)

// onDisk starts three nodes in this process, on real time and a real disk, with groups formed.
func onDisk(b *testing.B, groups uint32) *cluster {
	c := &cluster{t: b, net: memnet.New(), nodes: map[string]*node{}}
	for _, id := range []string{"a", "b", "c"} {
		n := &node{c: c, id: id, disk: vfs.Default, dir: b.TempDir()}
		c.nodes[id] = n
		n.start()
		b.Cleanup(n.kill)
	}
	for id := range groups {
		c.form(vnode+id, "a", "b", "c")
	}
	c.eventually("leaders", func() bool { return c.led(nil) == int(groups) })
	return c
}

func BenchmarkPropose(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			c := onDisk(b, 1)
			g, command := c.leader(vnode).group(vnode), fmt.Appendf(nil, "k%100s", "")
			var started atomic.Int64
			var wg sync.WaitGroup
			b.ResetTimer()
			for range callers {
				wg.Go(func() {
					for started.Add(1) <= int64(b.N) {
						_, err := g.Propose(b.Context(), command)
						assert.NoError(b, err)
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "proposals/s")
		})
	}
}

// BenchmarkFailover times from a node's end until all groups have a leader again.
func BenchmarkFailover(b *testing.B) {
	for _, groups := range []uint32{8, 1000} {
		b.Run(fmt.Sprint(groups, " groups"), func(b *testing.B) {
			c := onDisk(b, groups)
			for b.Loop() {
				victim := c.leader(vnode)
				victim.kill()
				c.eventually("leaders", func() bool { return c.led(nil) == int(groups) })
				b.StopTimer()
				victim.start()
				time.Sleep(time.Second)
				b.StartTimer()
			}
		})
	}
}
