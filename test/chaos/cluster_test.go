package chaos_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/test/chaos"
	"github.com/braid/braid/test/check"
	"github.com/braid/braid/test/proc"
	"github.com/braid/braid/test/workload"
)

// node is a process with the links by which its peers and its clients reach it, and it reaches etcd.
type node struct {
	*proc.Process
	peers, clients, etcd *chaos.Link
}

// cluster is four nodes that keep three replicas, so that segments have somewhere to move.
type cluster struct {
	t       *testing.T
	etcd    *proc.Process
	nodes   []node
	pool    *rpc.Pool
	history *check.History
	load    *workload.Workload
}

func startCluster(t *testing.T, seed uint64) *cluster {
	braid := proc.Build(t)
	c := &cluster{t: t, etcd: proc.Etcd(t).Start(), pool: rpc.NewPool(rpc.PoolConfig{}), history: check.NewHistory()}
	t.Cleanup(c.pool.Close)
	var peers, clients []string
	for i := range 4 {
		p := braid.Node(fmt.Sprint("n", i+1))
		n := node{p, c.link(p.Addr), c.link(p.Addr), c.link(c.etcd.Addr)}
		c.nodes, peers, clients = append(c.nodes, n), append(peers, n.peers.Addr()), append(clients, n.clients.Addr())
	}
	for _, n := range c.nodes {
		n.Args = append(n.Args, "--advertise", n.peers.Addr(), "--client-advertise", n.clients.Addr(),
			"--join", strings.Join(peers, ","), "--etcd", "http://"+n.etcd.Addr())
		n.Start()
	}
	for _, n := range c.nodes {
		n.AwaitLive()
	}
	braid.At(c.nodes[0].Process).Must("cluster", "init", "--vnodes", "4")
	c.awaitHealth()

	var err error
	c.load, err = workload.New(workload.Config{Addrs: clients, History: c.history, Seed: seed})
	require.NoError(t, err)
	t.Cleanup(func() {
		c.load.Close()
		if t.Failed() {
			c.saveEvidence(seed)
		}
	})
	return c
}

func (c *cluster) link(target string) *chaos.Link {
	l, err := chaos.NewLink(target)
	require.NoError(c.t, err)
	c.t.Cleanup(l.Close)
	return l
}

func (c *cluster) conn() *connect.Client {
	return c.pool.Client(rpc.Control, rpc.Target{Addr: c.nodes[0].Addr})
}

func (c *cluster) awaitHealth() {
	for _, n := range c.nodes {
		n.AwaitReady()
	}
	require.NoError(c.t, check.Eventually(c.t.Context(), proc.Patience, func(ctx context.Context) error { return workload.Healthy(ctx, c.conn()) }))
}

// verify demands convergence, and has the history completed and checked.
func (c *cluster) verify() {
	c.awaitHealth()
	listed, err := membershipv1connect.NewMembershipServiceClient(c.conn()).ListMembers(c.t.Context(), &membershipv1.ListMembersRequest{})
	require.NoError(c.t, err)
	assert.NoError(c.t, c.load.Audit(c.t.Context(), proc.Patience, func(id string) (*connect.Client, error) {
		for _, member := range listed.GetMembers() {
			if member.GetId() == id {
				return c.pool.Client(rpc.Copy, rpc.Target{Node: id, Addr: member.GetPeerAddress()}), nil
			}
		}
		return nil, fmt.Errorf("%s is not a member", id)
	}))
	if violations := c.history.Check(); len(violations) > 0 {
		c.t.Error(violations)
	}
}

func (c *cluster) saveEvidence(seed uint64) {
	logs := map[string]string{}
	for _, n := range c.nodes {
		logs[n.Name] = n.Log()
	}
	c.t.Log(c.history.Preserve(seed, logs))
}
