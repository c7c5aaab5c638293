package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/internal/notify"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/services/rebalancer"
)

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cluster", Short: "Form, inspect and reshape a cluster"}
	r := remoteFlags(cmd)
	cmd.AddCommand(
		clusterInitCommand(r), clusterStatusCommand(r), clusterMembersCommand(r), clusterRingCommand(r),
		clusterPlanCommand(r), clusterApplyCommand(r), clusterPauseCommand(r), clusterResumeCommand(r),
		clusterPolicyCommand(r), clusterAttrCommand(r), clusterReshardCommand(r),
		clusterDrainCommand(r), clusterRemoveCommand(r),
		clusterVerifyCommand(r), clusterAdoptCommand(r), clusterRecoverCommand(r),
	)
	for _, sub := range cmd.Commands() {
		if strings.Contains(sub.Use, "NODE") {
			sub.ValidArgsFunction = r.completeNode
		}
	}
	return cmd
}

// clusterCall is what a cluster command works with once it is connected.
type clusterCall struct {
	*remote
	rebalancerv1connect.RebalancerServiceClient
	cmd    *cobra.Command
	args   []string
	client *connect.Client
	said   string
}

// onCluster connects before it runs a command.
func onCluster(r *remote, run func(context.Context, *clusterCall) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := r.dial(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), &clusterCall{
			remote: r, RebalancerServiceClient: rebalancerv1connect.NewRebalancerServiceClient(client),
			cmd: cmd, args: args, client: client,
		})
	}
}

// progress tells the operator what is going on, unless it was the last thing told.
func (c *clusterCall) progress(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); text != c.said {
		c.said = text
		fmt.Fprintln(c.cmd.ErrOrStderr(), text)
	}
}

// report prints a result that takes one line.
func (c *clusterCall) report(value any, format string, args ...any) error {
	return c.print(c.cmd, value, func(t *table) { t.row(fmt.Sprintf(format, args...)) })
}

func clusterInitCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Wait for enough nodes and form the cluster; harmless when repeated",
		Example: `  braid cluster init
  braid cluster init --nodes 5 --spread-by zone
  braid cluster init --replicas 1`,
	}
	policy := addPolicyFlags(cmd, placement.Policy{Replicas: rebalancer.DefaultReplicas, SpreadBy: rebalancer.DefaultSpreadBy})
	vnodes := cmd.Flags().Uint32("vnodes", rebalancer.DefaultVnodes, "how many raft groups share the topics' metadata")
	nodes := cmd.Flags().Uint32("nodes", 0, "wait for this many storage nodes, if that is more than --replicas")
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long to wait")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		// To the API, 0 means the default.
		if policy.replicas == 0 || *vnodes == 0 {
			return usageErrorf("--replicas and --vnodes must be at least 1")
		}
		return nil
	}
	cmd.RunE = onCluster(r, func(ctx context.Context, c *clusterCall) error {
		// Short waits, so that the operator hears what the wait is for.
		request := &rebalancerv1.InitRequest{Policy: policy.policy().Proto(), Vnodes: *vnodes, Nodes: *nodes, Wait: durationpb.New(time.Second)}
		deadline := time.Now().Add(*timeout)
		res, err := c.Init(ctx, request)
		for connect.CodeOf(err) == connect.CodeUnavailable && time.Now().Before(deadline) && nextPoll(ctx) {
			c.progress("%s", strings.TrimPrefix(err.Error(), connect.CodeUnavailable.String()+": "))
			res, err = c.Init(ctx, request)
		}
		if err != nil {
			return err
		}
		formed := res.GetTopology()
		outcome := "Formed cluster %s: %d vnodes, %s."
		if !res.GetCreated() {
			outcome = "Cluster %s is already formed: %d vnodes, %s."
		}
		return c.report(res, outcome, formed.GetClusterId(), len(formed.GetVnodes()), placement.PolicyFromProto(formed.GetSettings().GetTopicPolicy()))
	})
	return cmd
}

// nextPoll waits a moment, and reports false if ctx ends first.
func nextPoll(ctx context.Context) bool { return notify.Wait(ctx, nil, 250*time.Millisecond) }

// enumWord turns STATUS_ALIVE into "alive".
func enumWord(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}

func attributeList(attributes map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		pairs = append(pairs, key+"="+attributes[key])
	}
	return strings.Join(pairs, ",")
}

// nodeList names the nodes with the given ids.
func nodeList(names map[string]string, ids ...string) string {
	if len(ids) == 0 {
		return "-"
	}
	list := slices.Clone(ids)
	for i, id := range ids {
		if name, ok := names[id]; ok {
			list[i] = name
		}
	}
	return strings.Join(list, ",")
}
