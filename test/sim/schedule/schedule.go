// Package schedule turns a seed into a simulated run: a cluster of some shape, clients at work,
// and a few seconds of overlapping faults and changes. Then it heals everything, demands
// convergence, and has the history checked.
//
// It must never do what the guarantees do not cover. Any number of nodes may crash or be cut off,
// but stored data is destroyed only on nodes that are a minority of every replica set.
package schedule

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/sim"
	"github.com/braid/braid/test/workload"
)

const (
	// faultTime is how long operations go on being started, on average every meanGap.
	faultTime = 2500 * time.Millisecond
	meanGap   = 200 * time.Millisecond
	// operationTimeout ends an operation that waits for a cluster which others keep down.
	operationTimeout = 8 * time.Second
)

// Operation is one kind of fault or change.
type Operation struct {
	Name string
	// Weight is how often it is chosen, against the others that the seed has enabled.
	Weight int
	// Run acts on the cluster, in a goroutine of its own and while others do. It must cope with
	// any call failing. What it leaves broken, sim.Cluster.Converge must be able to mend.
	Run func(*Turn)
}

// operations is the registry. A new family goes in a file of its own, and on a line here.
func (w *World) operations() []Operation {
	return slices.Concat(
		processOperations(),
		networkOperations(),
		diskOperations(),
		failoverOperations(),
		topicOperations(),
		w.groupOperations(),
		controlOperations(),
	)
}

// World is what the operations of one run share.
type World struct {
	*sim.Cluster
	T *testing.T

	group  *workload.Group
	member *workload.Member // of group, for the whole run

	mu      sync.Mutex
	fragile []*sim.Node        // may have their data destroyed
	excused map[*sim.Node]bool // have had a disk fault, and so may stop by themselves
	atEnd   []func()
}

// Turn is one run of an operation.
type Turn struct {
	*World
	// Ctx ends when the operation has had its time.
	Ctx  context.Context
	Rand *rand.Rand
}

// Run runs one seed.
func Run(t *testing.T, seed uint64) {
	rng := rand.New(rand.NewPCG(seed, 0))
	cfg := shape(rng)
	cfg.Seed = seed
	sim.Run(t, cfg, func(t *testing.T, c *sim.Cluster) {
		c.Notef("%d nodes, %d replicas, %d vnodes, syncs of %s", cfg.Nodes, cfg.Replicas, cfg.Vnodes, cfg.SyncLatency)
		w := &World{Cluster: c, T: t, excused: map[*sim.Node]bool{}}
		w.fragile = shuffled(rng, c.Nodes())[:(cfg.Replicas-1)/2]
		w.startLoad(rng)
		if rng.IntN(3) == 0 { // a group makes a run much dearer
			w.startGroup(rng)
		}
		w.play(rng)
		for _, n := range c.Nodes() {
			w.checkAlive(n)
		}
		c.Heal()
		_ = c.Load.Stop() // Verify reports its errors
		for _, finish := range w.atEnd {
			finish()
		}
		c.Verify()
		require.Positive(t, c.History.Totals().Acknowledged)
	})
}

func shape(rng *rand.Rand) sim.Config {
	replicas := pick(rng, []int{1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5})
	return sim.Config{
		Replicas:     replicas,
		Nodes:        min(replicas+pick(rng, []int{0, 0, 0, 1}), 5),
		Vnodes:       1 + rng.IntN(2),
		SegmentBytes: pick(rng, []uint64{2 << 10, 16 << 10, 1 << 20}),
		SyncLatency:  between(rng, time.Millisecond, 20*time.Millisecond),
	}
}

// play enables about half of the operations, because some bugs show only in the absence of
// others, and runs them at random moments.
func (w *World) play(rng *rand.Rand) {
	var urn []Operation
	for len(urn) == 0 {
		for _, op := range w.operations() {
			urn = append(urn, slices.Repeat([]Operation{op}, op.Weight*rng.IntN(2))...)
		}
	}
	var running sync.WaitGroup
	defer running.Wait()
	for end := time.Now().Add(faultTime); time.Now().Before(end); {
		time.Sleep(time.Duration(rng.Int64N(int64(2 * meanGap))))
		op, own := pick(rng, urn), rand.New(rand.NewPCG(rng.Uint64(), 0))
		running.Go(func() {
			ctx, cancel := context.WithTimeout(w.T.Context(), operationTimeout)
			defer cancel()
			w.Notef("operation: %s", op.Name)
			op.Run(&Turn{World: w, Ctx: ctx, Rand: own})
		})
	}
}

// AtEnd has finish run on the test's goroutine, once all operations have returned and the
// faults are healed, and before the cluster must converge.
func (w *World) AtEnd(finish func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.atEnd = append(w.atEnd, finish)
}

// AnyNode picks a node, running or not.
func (t *Turn) AnyNode() *sim.Node { return pick(t.Rand, t.Nodes()) }

// Outage waits for as long as a fault lasts: from a blink to longer than failure detection takes.
func (t *Turn) Outage() { time.Sleep(between(t.Rand, 20*time.Millisecond, 2500*time.Millisecond)) }

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func shuffled[T any](rng *rand.Rand, items []T) []T {
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// between draws a duration so that each order of magnitude is as likely.
func between(rng *rand.Rand, least, most time.Duration) time.Duration {
	return time.Duration(float64(least) * math.Pow(float64(most)/float64(least), rng.Float64()))
}

// fork gives another goroutine a source of randomness of its own.
func (t *Turn) fork() *Turn {
	return &Turn{World: t.World, Ctx: t.Ctx, Rand: rand.New(rand.NewPCG(t.Rand.Uint64(), 0))}
}
