package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/braid/braid/internal/rpc"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/test/check"
	"github.com/braid/braid/test/proc"
	"github.com/braid/braid/test/workload"
)

// clusterStatus runs `cluster status`, and returns what it printed and its exit code.
func clusterStatus(t *testing.T, braid proc.Braid) (*rebalancerv1.GetStatusResponse, int) {
	t.Helper()
	result, status := braid.Run("cluster", "status", "-o", "json"), &rebalancerv1.GetStatusResponse{}
	require.NoError(t, protojson.Unmarshal([]byte(result.Stdout), status), result.Stderr)
	return status, result.Code
}

func awaitStatus(t *testing.T, braid proc.Braid, what string, ok func(status *rebalancerv1.GetStatusResponse, code int) bool) {
	t.Helper()
	proc.Await(t, what, func() error {
		if status, code := clusterStatus(t, braid); !ok(status, code) {
			return fmt.Errorf("the status is %v", status)
		}
		return nil
	})
}

// underLoad keeps clients at work through the given nodes. The function that it returns demands
// that they saw no error, and that the checker finds nothing.
func underLoad(t *testing.T, braid proc.Braid, topics int, nodes ...*proc.Process) (audit func()) {
	t.Helper()
	addrs, history := map[string]string{}, check.NewHistory()
	cfg := workload.Config{History: history, Seed: 1}
	for _, n := range nodes {
		addrs[n.Name] = n.Addr
		cfg.Addrs = append(cfg.Addrs, n.Addr)
	}
	load, err := workload.New(cfg)
	require.NoError(t, err)
	t.Cleanup(load.Close)
	for i := range topics {
		topic := fmt.Sprint("load-", i)
		braid.Must("topic", "create", topic, "--ranges", "2")
		load.Start(workload.Mix{Topic: topic, Producers: 1, PlainProducers: 1, Tailers: 1, Pause: 40 * time.Millisecond})
	}
	load.StartAdmins(2, 100*time.Millisecond)

	return func() {
		t.Helper()
		braid.Must("cluster", "status", "--wait", proc.Patience.String())
		status, _ := clusterStatus(t, braid)
		pool := rpc.NewPool(rpc.PoolConfig{})
		defer pool.Close()
		require.NoError(t, load.Audit(t.Context(), proc.Patience, func(id string) (*connect.Client, error) {
			for _, n := range status.GetNodes() {
				if n.GetId() == id {
					return pool.Client(rpc.Copy, rpc.Target{Node: id, Addr: addrs[n.GetName()]}), nil
				}
			}
			return nil, fmt.Errorf("node %s is gone", id)
		}))
		require.Empty(t, history.Check())
		require.Positive(t, history.Totals().Acknowledged)
		t.Logf("%+v", history.Totals())
	}
}

func TestAClusterUnderLoadGrowsReshardsAndEndsOnOtherNodesAndAnotherEtcd(t *testing.T) {
	braid := proc.Build(t)
	first := braid.Cluster(3)
	second := []*proc.Process{
		braid.Node("n4", "--join", first[0].Addr, "--etcd", "embedded"),
		braid.Node("n5", "--join", first[0].Addr),
		braid.Node("n6", "--join", first[0].Addr),
	}
	all := slices.Concat(second, first) // the audit calls the first address, which must outlive the test
	braid = braid.At(all...)
	audit := underLoad(t, braid, 6, all...)

	for _, n := range second {
		n.Start().AwaitReady()
	}
	awaitStatus(t, braid, "six nodes", func(s *rebalancerv1.GetStatusResponse, _ int) bool { return len(s.GetNodes()) == 6 })
	require.Contains(t, braid.Must("cluster", "plan"), "takes its share")
	require.Contains(t, braid.Must("cluster", "apply"), "Applied")
	require.Contains(t, braid.Must("cluster", "reshard", "--vnodes", "32"), "The ring has 32 vnodes")

	require.Contains(t, braid.Run("cluster", "remove", "n2").Stderr, "braid cluster drain n2")
	require.Contains(t, braid.Must("cluster", "adopt", "n4"), "n4 holds the lease")
	for _, n := range first {
		braid.Must("cluster", "drain", n.Name)
		braid.Must("cluster", "remove", n.Name)
		require.Zero(t, n.Stop())
	}
	require.Contains(t, braid.Run("cluster", "drain", "n5").Stderr, "start another node first")

	audit()
	status, _ := clusterStatus(t, braid)
	require.Len(t, status.GetNodes(), 3)
	for _, n := range status.GetNodes() {
		require.EqualValues(t, 32, n.GetVnodeReplicas(), n.GetName())
	}
	require.Equal(t, 3, strings.Count(braid.Must("cluster", "verify"), "intact"))
}

func TestTheLogGoesOnWhileEtcdTopologyAndRebalancerAreStopped(t *testing.T) {
	braid, etcd := proc.Build(t), proc.Etcd(t).Start()
	nodes := []*proc.Process{braid.Node("n1"), braid.Node("n2"), braid.Node("n3")}
	for _, n := range nodes {
		n.Args = append(n.Args, "--join", nodes[0].Addr)
		n.Start().AwaitLive()
	}
	control := map[string]*proc.Process{}
	for _, name := range []string{"c1", "c2"} {
		control[name] = braid.Serve(name, "--join", nodes[0].Addr, "--services", "topology,rebalancer", "--etcd", "http://"+etcd.Addr)
	}
	braid = braid.At(nodes...)
	braid.Must("cluster", "init")
	audit := underLoad(t, braid, 2, nodes...)

	before, _ := clusterStatus(t, braid)
	control[before.GetHolder()].Kill()
	killed := time.Now()
	awaitStatus(t, braid, "a successor", func(s *rebalancerv1.GetStatusResponse, _ int) bool {
		return s.GetHolder() != "" && s.GetHolder() != before.GetHolder() && s.GetRingVersion() > before.GetRingVersion()
	})
	t.Logf("the lease holder was succeeded after %s", time.Since(killed))

	etcd.Kill()
	for _, p := range control {
		p.Kill()
	}
	for i, n := range nodes {
		n.Kill()
		topic := fmt.Sprint("while-down-", i)
		braid.Must("topic", "create", topic)
		braid.MustPipe(strings.NewReader("one\ntwo\n"), "produce", topic)
		awaitStatus(t, braid, "exit code 3", func(_ *rebalancerv1.GetStatusResponse, code int) bool { return code == 3 })
		n.Start().AwaitReady()
		require.Contains(t, braid.Must("cluster", "status", "--wait", proc.Patience.String()), "No rebalancer")
		require.Equal(t, "one\ntwo\n", braid.Must("consume", topic))
	}

	// etcd comes back empty, and is given the ring again.
	require.NoError(t, os.RemoveAll(etcd.Dir))
	etcd.Start()
	control["c1"].Start().AwaitLive()
	braid.At(control["c1"]).Must("cluster", "reshard", "--vnodes", "9")
	audit()

	nodes[0].Kill()
	nodes[1].Kill()
	awaitStatus(t, braid, "exit code 4", func(_ *rebalancerv1.GetStatusResponse, code int) bool { return code == 4 })
}
