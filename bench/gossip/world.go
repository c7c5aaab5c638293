package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	latency  = time.Millisecond // each way
	lossRate = 0.05
	// settleTime outlasts the half minute for which memberlist keeps gossiping to the dead.
	settleTime = 35 * time.Second
)

// system is a membership protocol under test. Its members report what they learn to the world.
type system interface {
	// start adds a member, which joins through the seed.
	start(name string)
	stop(name string)
	// change makes one member the source of something new that all must learn.
	change(name string)
}

const seed = "m0"

// world is the network's faults and the counters that both systems share.
type world struct {
	*testing.T
	running []string // the seed first
	started int

	losing atomic.Bool
	killed sync.Map // by name
	sent   atomic.Int64

	// Each counts one member's learning of one other.
	joins, changes, deaths, falseDeaths atomic.Int64
}

func newWorld(t *testing.T) *world { return &world{T: t} }

func (w *world) check(err error) {
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) isKilled(name string) bool {
	_, killed := w.killed.Load(name)
	return killed
}

// cut reports whether a link is a black hole, as it is when a host loses power.
func (w *world) cut(from, to string) bool { return w.isKilled(from) || w.isKilled(to) }

// send counts a message, and reports whether it will arrive.
func (w *world) send(from, to string, bytes int) bool {
	w.sent.Add(int64(bytes))
	return !w.cut(from, to) && (!w.losing.Load() || rand.Float64() >= lossRate)
}

func (w *world) sawDeath(observer, member string) {
	switch {
	case w.isKilled(observer):
	case w.isKilled(member):
		w.deaths.Add(1)
	default:
		w.falseDeaths.Add(1)
	}
}

// timeUntil does something, and returns how long a counter then takes to rise by n.
func (w *world) timeUntil(what string, counter *atomic.Int64, n int, do func()) time.Duration {
	start, target := time.Now(), counter.Load()+int64(n)
	for do(); counter.Load() < target; time.Sleep(latency) {
		if time.Since(start) > 10*time.Minute {
			w.Fatalf("%s: %d of %d reports are missing", what, target-counter.Load(), n)
		}
	}
	return time.Since(start)
}

// grow starts n members at once, and waits until every member knows every other.
func (w *world) grow(sys system, n int) {
	before, after := len(w.running), len(w.running)+n
	w.timeUntil("join", &w.joins, after*(after-1)-before*(before-1), func() {
		for range n {
			name := fmt.Sprint("m", w.started)
			w.started++
			w.running = append(w.running, name)
			sys.start(name)
		}
	})
}

// rate returns the bytes that a member sends in a second, on average over d.
func (w *world) rate(d time.Duration) float64 {
	before := w.sent.Load()
	time.Sleep(d)
	return float64(w.sent.Load()-before) / d.Seconds() / float64(len(w.running))
}

// timeChange and timeDeath start at a random phase of the members' timers.
func (w *world) timeChange(sys system) time.Duration {
	time.Sleep(settleTime + rand.N(time.Second))
	source := w.running[rand.IntN(len(w.running))]
	return w.timeUntil("change", &w.changes, len(w.running), func() { sys.change(source) })
}

func (w *world) timeDeath(sys system) time.Duration {
	time.Sleep(3*time.Second + rand.N(time.Second))
	i := 1 + rand.IntN(len(w.running)-1)
	victim := w.running[i]
	w.running = slices.Delete(w.running, i, i+1)
	defer sys.stop(victim)
	return w.timeUntil("death", &w.deaths, len(w.running), func() { w.killed.Store(victim, true) })
}

func (w *world) end(sys system) {
	var stops sync.WaitGroup
	for _, name := range w.running {
		w.killed.Store(name, true)
	}
	for _, name := range w.running {
		stops.Go(func() { sys.stop(name) })
	}
	stops.Wait()
	time.Sleep(time.Minute) // calls into black holes time out
}
