package rafthost_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc/memnet"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost"
)

// vnode is the group of the tests that need only one.
const vnode = 1

var epoch = ring.Epoch{Counter: 5, Holder: "m"}.Proto()

type cluster struct {
	t     testing.TB
	net   *memnet.Network
	nodes map[string]*node
}

// run runs test on fake time, with the named nodes started.
func run(t *testing.T, names string, test func(*testing.T, *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{t: t, net: memnet.New(), nodes: map[string]*node{}}
		defer func() {
			for _, n := range c.nodes {
				n.kill()
			}
		}()
		for id := range strings.FieldsSeq(names) {
			c.nodes[id] = &node{c: c, id: id, disk: vfs.NewCrashableMem(), dir: "raft"}
			c.nodes[id].start()
		}
		test(t, c)
	})
}

// runGroup is run with a group formed on a, b and c.
func runGroup(t *testing.T, names string, test func(t *testing.T, c *cluster, leader *node)) {
	run(t, names, func(t *testing.T, c *cluster) {
		c.form(vnode, "a", "b", "c")
		c.put("first")
		c.converge("a", "b", "c")
		test(t, c, c.leader(vnode))
	})
}

// form forms a group on those of its founders that are up.
func (c *cluster) form(id uint32, founders ...string) {
	for _, founder := range founders {
		if n := c.nodes[founder]; n.process != nil {
			n.form(&replicationv1.FormVnodeRequest{Vnode: id, Founders: founders})
		}
	}
}

// within waits for a condition, for at most limit of fake time.
func (c *cluster) within(limit time.Duration, what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(time.Millisecond + time.Since(start)/50) {
		if time.Since(start) > limit {
			c.t.Fatalf("not within %s: %s", limit, what)
		}
	}
}

func (c *cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	c.within(30*time.Second, what, holds)
}

// leading returns the node whose leadership of a group a quorum confirms at once, or nil.
func (c *cluster) leading(id uint32) *node {
	for _, n := range c.nodes {
		if g := n.group(id); g != nil && g.Leader() == n.id {
			ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Millisecond)
			err := g.Barrier(ctx)
			cancel()
			if err == nil {
				return n
			}
		}
	}
	return nil
}

func (c *cluster) leader(id uint32) (leader *node) {
	c.t.Helper()
	c.eventually("a leader", func() bool { leader = c.leading(id); return leader != nil })
	return leader
}

// followers returns the two founders beside leader.
func (c *cluster) followers(leader *node) (*node, *node) {
	ids := slices.DeleteFunc([]string{"a", "b", "c"}, func(id string) bool { return id == leader.id })
	return c.nodes[ids[0]], c.nodes[ids[1]]
}

func (c *cluster) put(command string) {
	c.t.Helper()
	c.eventually("a commit", func() bool {
		_, err := c.leader(vnode).group(vnode).Propose(c.t.Context(), []byte(command))
		if !errors.Is(err, rafthost.ErrNotLeader) {
			require.NoError(c.t, err)
		}
		return err == nil
	})
}

// converge waits until the nodes hold all that has committed, and returns that.
func (c *cluster) converge(ids ...string) (state map[string]int) {
	c.t.Helper()
	c.eventually("equal machines", func() bool {
		state = c.leader(vnode).state()
		return !slices.ContainsFunc(ids, func(id string) bool {
			held := c.nodes[id].state()
			return held == nil || !maps.Equal(state, held)
		})
	})
	return state
}

// roles returns the members of the group as its leader has them.
func (c *cluster) roles() map[string]replicationv1.VnodeRole {
	roles := map[string]replicationv1.VnodeRole{}
	for _, m := range c.leader(vnode).describe().Members {
		roles[m.Node] = m.Role
	}
	return roles
}

func (c *cluster) requireVoters(ids ...string) {
	c.t.Helper()
	want := map[string]replicationv1.VnodeRole{}
	for _, id := range ids {
		want[id] = replicationv1.VnodeRole_VNODE_ROLE_VOTER
	}
	require.Equal(c.t, want, c.roles())
}

func (c *cluster) total(counter func(*node) *atomic.Int64) (sum int64) {
	for _, n := range c.nodes {
		sum += counter(n).Load()
	}
	return sum
}

func (c *cluster) tenures() int64 {
	synctest.Wait()
	return c.total(func(n *node) *atomic.Int64 { return &n.tenures })
}

func requireCode(t *testing.T, want connect.Code, err error) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, want, connect.CodeOf(err), "%v", err)
}
