package chaos_test

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/test/chaos"
	"github.com/braid/braid/test/workload"
)

var (
	seed     = flag.Uint64("seed", 1, "decides the order, victims and lengths of the faults")
	duration = flag.Duration("for", 0, "how long to go on; every kind of fault is tried once in any case")
)

const topic = "orders"

// turn is one fault: its victims, and how long it lasts.
type turn struct {
	*cluster
	victim, second node
	outage         time.Duration
}

func (t turn) wait() { time.Sleep(t.outage) }

// faults are all undone by the time that they return.
func faults() map[string]func(turn) {
	return map[string]func(turn){
		"SIGKILL a node": func(t turn) {
			t.victim.Kill()
			t.wait()
			t.victim.Start()
		},
		"SIGKILL every node and etcd": func(t turn) {
			for _, n := range t.nodes {
				n.Kill()
			}
			t.etcd.Restart()
			for _, n := range t.nodes {
				n.Start()
			}
		},
		"SIGSTOP a node": func(t turn) {
			t.victim.Pause()
			t.wait()
			t.victim.Resume()
		},
		"SIGSTOP a node and SIGKILL another": func(t turn) {
			t.victim.Pause()
			t.second.Kill()
			t.wait()
			t.second.Start()
			t.victim.Resume()
		},
		"SIGSTOP etcd and SIGKILL a node": func(t turn) {
			t.etcd.Pause()
			t.victim.Restart()
			t.wait()
			t.etcd.Resume()
		},
		"cut the links from peers to a node, and from it to etcd": func(t turn) {
			t.victim.peers.Cut(true, true)
			t.victim.etcd.Cut(true, true)
			t.wait()
			t.victim.peers.Cut(false, false)
			t.victim.etcd.Cut(false, false)
		},
		"cut a node's replies, then reset its connections": func(t turn) {
			t.victim.peers.Cut(false, true)
			t.second.clients.Cut(false, true)
			t.wait()
			for _, link := range []*chaos.Link{t.victim.peers, t.second.clients} {
				link.Reset()
				link.Cut(false, false)
			}
		},
		"restart each node in turn with SIGTERM": func(t turn) {
			for _, n := range t.nodes {
				require.Zero(t.t, n.Stop(), "the exit code of %s", n.Name)
				n.Start().AwaitReady()
			}
		},
	}
}

func TestRealProcessesLoseNothingThroughKillsFreezesAndCuts(t *testing.T) {
	c, rng := startCluster(t, *seed), rand.New(rand.NewPCG(*seed, 0))
	_, err := c.load.Client.CreateTopic(t.Context(), topic, &logv1.TopicSettings{MinRanges: new(uint32(2))})
	require.NoError(t, err)
	c.load.Start(workload.Mix{Topic: topic, Producers: 2, PlainProducers: 1, Tailers: 2, Scanners: 1, Pause: 40 * time.Millisecond})
	c.load.StartAdmins(2, 200*time.Millisecond)

	names, count := slices.Sorted(maps.Keys(faults())), 0
	for end := time.Now().Add(*duration); count < len(names) || time.Now().Before(end); count++ {
		if count%len(names) == 0 {
			rng.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		}
		name, order := names[count%len(names)], rng.Perm(len(c.nodes))
		turn := turn{c, c.nodes[order[0]], c.nodes[order[1]], time.Duration(200+rng.IntN(3000)) * time.Millisecond}
		c.history.Notef("%s (%s, %s, %s)", name, turn.victim.Name, turn.second.Name, turn.outage)
		faults()[name](turn)

		for _, n := range c.nodes {
			n.AwaitReady()
		}
		require.NoError(t, c.load.Produce(t.Context(), topic, 20), "after: %s", name)
		c.reshape(rng)
	}
	c.verify()
	t.Logf("%d faults, %+v", count, c.history.Totals())
}

// reshape splits or merges a range. A refusal at the topic's bounds is no failure.
func (c *cluster) reshape(rng *rand.Rand) {
	change := c.load.Client.SplitRange
	if rng.IntN(2) == 0 {
		change = c.load.Client.MergeRanges
	}
	ranges, err := change(c.t.Context(), topic, 0)
	c.history.Notef("reshaped to %d ranges: %v", len(ranges), err)
}
