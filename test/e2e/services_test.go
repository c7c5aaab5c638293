package e2e

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/test/proc"
)

func TestEachServiceRunsInProcessesOfItsOwn(t *testing.T) {
	braid := proc.Build(t)
	etcd := proc.Etcd(t).Start().AwaitReady()
	seed := braid.Serve("membership", "--services", "membership")
	nodes := []*proc.Process{seed}
	for _, role := range []struct {
		service string
		count   int
	}{{"topology", 1}, {"rebalancer", 2}, {"replication", 3}} {
		for i := range role.count {
			nodes = append(nodes, braid.Serve(role.service+strconv.Itoa(i+1),
				"--services", role.service, "--join", seed.Addr, "--etcd", "http://"+etcd.Addr))
		}
	}
	_, err := seed.Get("/readyz")
	require.ErrorContains(t, err, "braid cluster init")
	braid = braid.At(seed)
	braid.Must("cluster", "init")

	for _, node := range nodes {
		node.AwaitReady()
	}
	for _, node := range nodes {
		requireCurlWorks(t, node)
		requireGRPCWorks(t, node)
		metrics, err := node.Get("/metrics")
		require.NoError(t, err)
		require.Contains(t, metrics, "braid_node_calls")
	}
	requireLargeFileSurvives(t, braid, append(nodes, etcd))
	for _, node := range nodes {
		require.Zero(t, node.Stop(), node.Name)
	}
}

// requireCurlWorks leaves a topic with the node's name and one record.
func requireCurlWorks(t *testing.T, node *proc.Process) {
	topic := strconv.Quote(node.Name)
	for _, call := range []struct{ procedure, request, want string }{
		{"log.v1.TopicService/CreateTopic", `{"name": ` + topic + `}`, topic},
		{"log.v1.LogService/Produce", `{"topic": ` + topic + `, "records": [{"keyText": "order-42", "valueText": "paid"}]}`, "{"},
		{"log.v1.LogService/Fetch", `{"topic": ` + topic + `, "cursor": "", "text": true}`, `"keyText": ?"order-42".*"valueText": ?"paid".*"cursor"`},
		{"membership.v1.MembershipService/ListMembers", "{}", `"replication3"`},
		{"topology.v1.TopologyService/GetTopology", "{}", `"vnodes"`},
		{"rebalancer.v1.RebalancerService/Plan", "{}", "{"},
	} {
		reply := run(t, "", "curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*",
			"-H", "Content-Type: application/json", "-d", call.request, "http://"+node.Addr+"/braid."+call.procedure)
		require.Regexp(t, call.want, reply, "%s on %s", call.procedure, node.Name)
	}
}

// requireGRPCWorks calls the node with grpc-go, which shares no code with it.
func requireGRPCWorks(t *testing.T, node *proc.Process) {
	conn, err := grpc.NewClient(node.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer conn.Close()

	health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	require.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, health.GetStatus())

	reflection, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, reflection.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{},
	}))
	listed, err := reflection.Recv()
	require.NoError(t, err)
	require.Contains(t, listed.String(), "braid.log.v1.LogService")
	require.NotContains(t, listed.String(), "Peer")

	const describe = "/braid.log.v1.TopicService/DescribeTopic"
	var described logv1.DescribeTopicResponse
	require.NoError(t, conn.Invoke(t.Context(), describe, &logv1.DescribeTopicRequest{Name: node.Name}, &described))
	require.Equal(t, node.Name, described.GetTopic().GetName())
	err = conn.Invoke(t.Context(), describe, &logv1.DescribeTopicRequest{Name: "missing"}, &described)
	require.Equal(t, codes.NotFound, status.Code(err), err)
}
