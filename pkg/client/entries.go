package client

import (
	"slices"
	"sync"
	"time"

	"github.com/braid/braid/internal/rpc"
)

// learntEntries is how many nodes a client remembers beside the addresses that it was given.
const learntEntries = 5

// entries are the processes through which a client may ask the cluster something.
type entries struct {
	mu      sync.Mutex
	order   []rpc.Target // the one that answered last is first, and the one that failed last is last
	seeds   int
	heard   map[rpc.Target]time.Time // when each last answered
	reached time.Time                // when a call last succeeded
}

func (e *entries) seed(target rpc.Target) {
	if !slices.Contains(e.order, target) {
		e.order = append(e.order, target)
		e.seeds++
	}
}

// learn adds a node that the cluster has named. When there are enough, it takes the place of
// the learnt one that is furthest back.
func (e *entries) learn(node rpc.Target) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.Contains(e.order, node) || slices.Contains(e.order, rpc.Target{Addr: node.Addr}) {
		return
	}
	for i := len(e.order) - 1; len(e.order) >= e.seeds+learntEntries; i-- {
		if e.order[i].Node != "" {
			delete(e.heard, e.order[i])
			e.order = slices.Delete(e.order, i, i+1)
		}
	}
	e.order = append(e.order, node)
}

// best is the most promising entry that is not among except.
func (e *entries) best(except ...rpc.Target) (rpc.Target, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, target := range e.order {
		if !slices.Contains(except, target) {
			return target, true
		}
	}
	return rpc.Target{}, false
}

// at finds the entry at an address. A node's own client has none.
func (e *entries) at(addr string) (rpc.Target, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := e.index(addr); i >= 0 && addr != "" {
		return e.order[i], true
	}
	return rpc.Target{}, false
}

func (e *entries) index(addr string) int {
	return slices.IndexFunc(e.order, func(t rpc.Target) bool { return t.Addr == addr })
}

func (e *entries) succeeded(target rpc.Target) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.reached = time.Now()
	if i := slices.Index(e.order, target); i >= 0 {
		e.heard[target] = e.reached
		e.order = slices.Insert(slices.Delete(e.order, i, i+1), 0, target)
	}
}

// failed moves the entry at addr, if there is one, to the back.
func (e *entries) failed(addr string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := e.index(addr); i >= 0 {
		target := e.order[i]
		e.order = append(slices.Delete(e.order, i, i+1), target)
	}
}

// silence is how long ago target last answered any call.
func (e *entries) silence(target rpc.Target) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	return time.Since(e.heard[target])
}

// uncertain reports whether there is a choice of entries, and no recent sign of which one works.
func (e *entries) uncertain() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.order) > 1 && time.Since(e.reached) > hedgeAfter
}

// hopeless reports whether nothing has ever answered, and that many seeds is all of them.
func (e *entries) hopeless(failedSeeds int) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.reached.IsZero() && failedSeeds >= e.seeds
}
