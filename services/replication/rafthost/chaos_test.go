package rafthost_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost"
)

// history is what callers have been told.
type history struct {
	mu              sync.Mutex
	stored, refused []string
}

func (h *history) write(ctx context.Context, g *rafthost.Group, key string) {
	_, err := g.Propose(ctx, []byte(key+" "+strings.Repeat("x", 8<<10)))
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		h.stored = append(h.stored, key)
	} else if !errors.Is(err, rafthost.ErrInDoubt) {
		h.refused = append(h.refused, key)
	}
}

func (h *history) read(ctx context.Context, t *testing.T, g *rafthost.Group) {
	h.mu.Lock()
	stored := h.stored
	h.mu.Unlock()
	if g.Barrier(ctx) == nil && len(stored) > 0 {
		assert.Equal(t, 1, g.Machine().(*table).state()[stored[len(stored)-1]], "a stale read")
	}
}

func TestRandomFaultsAndMovesLoseNothing(t *testing.T) {
	ids := []string{"a", "b", "c", "d", "e"}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runGroup(t, strings.Join(ids, " "), func(t *testing.T, c *cluster, _ *node) {
				rng := rand.New(rand.NewPCG(seed, 0))
				pick := func() *node { return c.nodes[ids[rng.IntN(len(ids))]] }
				ctx, cancel := context.WithCancel(t.Context())
				var h history
				var calls sync.WaitGroup
				for step := range 80 {
					for _, n := range c.nodes {
						if g := n.group(vnode); g != nil {
							calls.Go(func() { h.write(ctx, g, fmt.Sprint(n.id, step)) })
							calls.Go(func() { h.read(ctx, t, g) })
						}
					}
					if via, from, to := pick(), pick().id, pick().id; via.process != nil {
						steward := via.steward()
						calls.Go(func() {
							if _, err := steward.AddReplica(ctx, &replicationv1.AddReplicaRequest{Vnode: vnode, Node: to}); err == nil {
								_, _ = steward.RemoveReplica(ctx, &replicationv1.RemoveReplicaRequest{Vnode: vnode, Node: from, Successor: to})
							}
						})
					}
					time.Sleep(time.Duration(rng.IntN(8000)) * time.Microsecond)
					c.disturb(rng, pick(), pick())
					time.Sleep(time.Duration(rng.IntN(300)) * time.Millisecond)
				}

				c.net.Heal()
				for _, n := range c.nodes {
					if n.process == nil {
						n.start()
					}
				}
				time.Sleep(5 * time.Second)
				cancel()
				calls.Wait()
				c.put("last")
				var members []string
				for id := range c.roles() {
					members = append(members, id)
				}
				state := c.converge(members...)
				for id, n := range c.nodes {
					require.NoError(t, n.host.Ready())
					require.True(t, slices.Contains(members, id) || n.group(vnode) == nil, "%s was not collected", id)
				}
				require.NotEmpty(t, h.stored)
				for _, key := range h.stored {
					require.Equal(t, 1, state[key], "acknowledged %s", key)
				}
				for _, key := range h.refused {
					require.Zero(t, state[key], "refused %s", key)
				}
			})
		})
	}
}

func (c *cluster) disturb(rng *rand.Rand, n, other *node) {
	if n.process == nil {
		n.start()
		return
	}
	select {
	case <-n.ended:
		c.t.Fatalf("node %s stopped: %v", n.id, n.err)
	default:
	}
	switch rng.IntN(12) {
	case 0:
		n.kill()
	case 1:
		c.net.Cut(n.id, other.id)
	case 2:
		c.net.Isolate(n.id)
	case 3:
		c.net.Reset(n.id, other.id)
	case 4:
		c.net.Delay(n.id, other.id, time.Duration(rng.IntN(50))*time.Millisecond)
	case 5:
		n.syncDelay.Store(int64(rng.IntN(20)) * int64(time.Millisecond))
	case 6, 7:
		c.net.Heal()
	}
}
