//go:build compose

package compose

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/test/proc"
)

// trace is one as Jaeger's API gives it.
type trace struct {
	TraceID   string
	Spans     []span
	Processes map[string]struct{ ServiceName string }
}

type span struct {
	SpanID, OperationName, ProcessID string
	References                       []struct{ SpanID string }
}

// services returns those that have a span whose name ends with one of suffixes.
func (tr trace) services(suffixes ...string) []string {
	names := map[string]bool{}
	for _, s := range tr.Spans {
		if slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(s.OperationName, suffix) }) {
			names[tr.Processes[s.ProcessID].ServiceName] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// whole reports whether every span's parent is in the trace.
func (tr trace) whole() bool {
	return !slices.ContainsFunc(tr.Spans, func(child span) bool {
		return len(child.References) > 0 &&
			!slices.ContainsFunc(tr.Spans, func(s span) bool { return s.SpanID == child.References[0].SpanID })
	})
}

// syncedEverywhere reports whether the trace has a quorum and the sync of each of three nodes.
func (tr trace) syncedEverywhere() bool {
	return len(tr.services("primary.quorum")) == 1 && len(tr.services("primary.sync", "follower.sync")) == 3
}

// search returns the traces in which one of services has an operation, or any if that is "".
func search(services []string, operation string) ([]trace, error) {
	var all []trace
	for _, service := range services {
		var reply struct{ Data []trace }
		query := url.Values{"service": {service}, "operation": {operation}, "limit": {"10000"}}
		if err := getJSON(jaegerURL+"/api/traces?"+query.Encode(), &reply); err != nil {
			return nil, err
		}
		all = append(all, reply.Data...)
	}
	return all, nil
}

func awaitTrace(t *testing.T, services []string, operation string, wanted func(trace) bool) {
	t.Helper()
	proc.Await(t, "a trace of "+operation, func() error {
		found, err := search(services, operation)
		if i := slices.IndexFunc(found, wanted); i >= 0 {
			t.Logf("%s: %d spans in %v", operation, len(found[i].Spans), found[i].services(""))
			return nil
		}
		return fmt.Errorf("none fits among %+v (%w)", found[:min(len(found), 3)], err)
	})
}

func replicationNodes() []string {
	return []string{"braid-replication-1", "braid-replication-2", "braid-replication-3"}
}

func rebalancers() []string { return []string{"braid-rebalancer-1", "braid-rebalancer-2"} }

func tracesAProduce(t *testing.T) {
	hostBraid(t).With("OTEL_EXPORTER_OTLP_ENDPOINT="+otlpURL).MustPipe(strings.NewReader("traced\n"), "produce", "orders")
	awaitTrace(t, []string{"braid-client"}, "braid.produce", func(tr trace) bool { return tr.whole() && tr.syncedEverywhere() })

	// A caller of the plain API that names no trace gets one, and one that does keeps it.
	const callers = "0123456789abcdef0123456789abcdef"
	for _, traceparent := range []string{"", "00-" + callers + "-0123456789abcdef-01"} {
		req, err := http.NewRequest(http.MethodPost, "http://"+seedAddr+"/braid.log.v1.LogService/Produce",
			strings.NewReader(`{"topic": "orders", "records": [{"valueText": "traced"}]}`))
		require.NoError(t, err)
		req.Header.Set("Content-Type", "application/json")
		if traceparent != "" {
			req.Header.Set("Traceparent", traceparent)
		}
		reply, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		require.Equal(t, http.StatusOK, reply.StatusCode)
	}
	const produce = "braid.log.v1.LogService/Produce"
	awaitTrace(t, replicationNodes(), produce, func(tr trace) bool { return tr.whole() && tr.syncedEverywhere() })
	awaitTrace(t, replicationNodes(), produce, func(tr trace) bool { return tr.TraceID == callers && tr.syncedEverywhere() })
}

func tracesChanges(t *testing.T) {
	braid := hostBraid(t)
	braid.MustPipe(strings.NewReader("before\n"), "produce", "orders")
	primary := primaryOf(t, "orders")
	compose(t, "kill", primary)
	braid.MustPipe(strings.NewReader("after\n"), "produce", "orders")
	awaitTrace(t, replicationNodes(), "coordinator.failover", func(tr trace) bool { return len(tr.services("/Fence")) >= 2 })
	compose(t, "start", primary)
	braid.Must("cluster", "status", "--wait", proc.Patience.String())

	braid.Must("topic", "split", "orders")
	awaitTrace(t, replicationNodes(), "coordinator.split", func(tr trace) bool { return len(tr.services("/Close")) > 0 })

	acrossServices := func(procedure string) func(trace) bool {
		return func(tr trace) bool {
			return slices.Contains(tr.services("/Publish"), "braid-topology") &&
				slices.ContainsFunc(tr.services(procedure), func(name string) bool { return strings.HasPrefix(name, "braid-replication") })
		}
	}
	braid.Must("cluster", "reshard", "--vnodes", "9")
	awaitTrace(t, rebalancers(), "rebalancer.split", acrossServices("/SplitVnode"))

	// Only a fourth node gives a vnode somewhere to move.
	const name = "replication-4"
	container := strings.TrimSpace(run(t, "docker", "run", "--detach", "--network", project+"_default", "--network-alias", name,
		"braid:local", "serve", "--name", name, "--attr", "rack=d",
		"--listen", "0.0.0.0:7400", "--advertise", name+":7400", "--join", "membership:7400", "--insecure"))
	defer run(t, "docker", "rm", "--force", container)
	proc.Await(t, name+" to take vnodes", func() error {
		braid.Run("cluster", "apply")
		if ring := braid.Must("cluster", "ring"); !strings.Contains(ring, name) {
			return fmt.Errorf("the ring is\n%s", ring)
		}
		return nil
	})
	awaitTrace(t, rebalancers(), "rebalancer.move", acrossServices("/AddReplica"))
	braid.Must("cluster", "drain", name)
	braid.Must("cluster", "remove", name)
}

// primaryOf names the node that leads the newest segment of a topic with one range.
func primaryOf(t *testing.T, topic string) string {
	pool := rpc.NewPool(rpc.PoolConfig{})
	defer pool.Close()
	seed := pool.Client(rpc.Control, rpc.Target{Addr: seedAddr})
	described, err := logv1connect.NewTopicServiceClient(seed).DescribeTopic(t.Context(), &logv1.DescribeTopicRequest{Name: topic})
	require.NoError(t, err)
	listed, err := membershipv1connect.NewMembershipServiceClient(seed).ListMembers(t.Context(), &membershipv1.ListMembersRequest{})
	require.NoError(t, err)

	newest := slices.MaxFunc(described.GetSegments(), func(a, b *logv1.Segment) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
	i := slices.IndexFunc(listed.GetMembers(), func(m *membershipv1.Member) bool { return m.GetId() == newest.GetReplicas()[0].GetNode() })
	return listed.GetMembers()[i].GetName()
}

// feedsTracePanels makes each panel's search, with every value of its variable.
// It leaves out the threshold of slowness, which a good run does not reach.
func feedsTracePanels(t *testing.T) {
	for _, d := range dashboards(t) {
		for _, p := range d.Panels {
			if p.Datasource.Type != "jaeger" {
				continue
			}
			var services []string
			for _, variable := range d.Templating.List {
				for value := range strings.SplitSeq(variable.Query, ",") {
					services = append(services, os.Expand(p.Targets[0].Service, func(name string) string {
						return map[string]string{variable.Name: value}[name]
					}))
				}
			}
			awaitTrace(t, services, p.Targets[0].Operation, func(trace) bool { return true })
		}
	}
}

// tracesNoChatter holds every trace so far to a cause: a client, or a change to the cluster.
func tracesNoChatter(t *testing.T) {
	all, err := search(slices.Concat(replicationNodes(), rebalancers(), []string{"braid-membership", "braid-topology"}), "")
	require.NoError(t, err)
	roots, seen := map[string]int{}, map[string]bool{}
	for _, tr := range all {
		for _, s := range tr.Spans {
			if len(s.References) == 0 && !seen[tr.TraceID] {
				roots[s.OperationName]++
			}
		}
		seen[tr.TraceID] = true
	}
	t.Log("traces by their first span:", roots)
	require.NotEmpty(t, roots)
	for name := range roots {
		require.NotRegexp(t, `\.Peer|/Watch|/Describe(Vnode|Node)`, name)
	}
}
