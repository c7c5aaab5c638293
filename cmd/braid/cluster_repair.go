package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/rpc"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

// verification is what one node found.
type verification struct {
	Node    string        `json:"node"`
	Copies  uint64        `json:"copies"`
	Bytes   uint64        `json:"bytes"`
	Damaged []damagedCopy `json:"damaged"`
	Error   string        `json:"error,omitempty"`
}

type damagedCopy struct {
	Topic   string `json:"topic"`
	Segment uint64 `json:"segment"`
}

func clusterVerifyCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "verify",
		Short: "Check every stored copy against its checksums",
		Long: `Have every node check its copies against their checksums. What is damaged gets
repaired from the other replicas. It exits with 3 if a copy was damaged or a
node could not be checked.`,
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			status, err := c.status(ctx)
			if err != nil {
				return err
			}
			results := make([]verification, len(status.GetNodes()))
			var checks errgroup.Group
			for i, n := range status.GetNodes() {
				checks.Go(func() error {
					results[i] = verification{Node: n.GetName(), Damaged: []damagedCopy{}, Error: "it is down"}
					if n.GetUp() {
						results[i].follow(ctx, c.client, n.GetId())
					}
					return ctx.Err()
				})
			}
			if err := checks.Wait(); err != nil {
				return err
			}
			if err := c.print(c.cmd, results, func(t *table) { printVerifications(t, results) }); err != nil {
				return err
			}
			if slices.ContainsFunc(results, func(v verification) bool { return v.Error != "" || len(v.Damaged) > 0 }) {
				return &exitError{code: exitDegraded}
			}
			return nil
		}),
	}
}

// follow has a node verify itself, through the node that the command is connected to.
func (v *verification) follow(ctx context.Context, client *connect.Client, node string) {
	ctx, info := connect.NewClientContext(ctx)
	info.RequestHeader().Set(rpc.HeaderNode, node)
	info.RequestHeader().Set(rpc.HeaderVia, "1")
	stream, err := replicationv1connect.NewNodeServiceClient(client).Verify(ctx, &replicationv1.VerifyRequest{})
	if err != nil {
		v.Error = err.Error()
		return
	}
	defer stream.Close()
	for v.Error = ""; ; {
		progress, err := stream.Receive()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				v.Error = err.Error()
			}
			return
		}
		v.Copies, v.Bytes = progress.GetCheckedCopies(), progress.GetCheckedBytes()
		if topic := progress.GetDamagedTopic(); topic != "" {
			v.Damaged = append(v.Damaged, damagedCopy{topic, progress.GetDamagedSegment()})
		}
	}
}

func printVerifications(t *table, results []verification) {
	t.row("NODE", "COPIES", "CHECKED", "RESULT")
	for _, v := range results {
		if v.Error != "" {
			t.row(v.Node, v.Copies, humanize.IBytes(v.Bytes), "not finished: "+v.Error)
		} else if len(v.Damaged) == 0 {
			t.row(v.Node, v.Copies, humanize.IBytes(v.Bytes), "intact")
		}
		for _, d := range v.Damaged {
			t.row(v.Node, v.Copies, humanize.IBytes(v.Bytes), fmt.Sprintf("segment %d of %s is damaged, and queued for repair", d.Segment, d.Topic))
		}
	}
}

func clusterAdoptCommand(r *remote) *cobra.Command {
	return &cobra.Command{
		Use:   "adopt [NODE]",
		Short: "Move the ring to another etcd",
		Long: `Move the ring to another etcd: after the host of an embedded one is lost, or to
go from embedded to external. First start a node with --join and the new --etcd.
Name that node if the former etcd is still in use. Rebalancers on the former etcd
stand down, now or whenever they return.`,
		Args: cobra.MaximumNArgs(1),
		RunE: onCluster(r, func(ctx context.Context, c *clusterCall) error {
			res, err := c.Adopt(ctx, &rebalancerv1.AdoptRequest{Node: strings.Join(c.args, "")})
			if err != nil {
				return err
			}
			return c.report(res, "The ring is in etcd %s, where %s holds the lease.", res.GetEtcdId(), res.GetHolder())
		}),
	}
}

func clusterRecoverCommand(r *remote) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "recover [NODE...]",
		Short:   "Give up on nodes that held a majority, and carry on from the survivors",
		Example: `  braid cluster recover n2 n3 --dry-run`,
		Long: `Give up on nodes that are gone for good, where they held the majority of a vnode
or of an open segment, or every copy of a sealed one. This can lose acknowledged
records, so it first lists what is at stake. If a node can be started again, do
that instead. With no NODE, it gives up only on records that are damaged on every
replica.`,
		Args: cobra.ArbitraryArgs,
	}
	confirm := confirmFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "only list what would be given up")
	cmd.RunE = onCluster(r, func(ctx context.Context, c *clusterCall) error {
		res, err := c.Recover(ctx, &rebalancerv1.RecoverRequest{Nodes: c.args})
		if err != nil {
			return err
		}
		if *dryRun || !c.json() {
			if err := c.print(cmd, res, func(t *table) { printStakes(t, res) }); err != nil || *dryRun {
				return err
			}
		}
		question := "Remove " + strings.Join(c.args, ", ") + " for good, and give up what only they hold"
		if len(c.args) == 0 {
			question = "Give up the records that no replica holds intact"
		}
		if err := confirm.ask(cmd, question); err != nil {
			return err
		}
		if res, err = c.Recover(ctx, &rebalancerv1.RecoverRequest{Nodes: c.args, Confirm: true}); err != nil {
			return err
		}
		return c.print(cmd, res, func(t *table) {
			t.line("\nRecovered. Replicas are rebuilt as soon as there are enough nodes: see `braid cluster status`.")
			printSegmentLosses(t, res)
		})
	})
	return cmd
}

func printStakes(t *table, res *rebalancerv1.RecoverResponse) {
	bySurvivor := map[string][]uint32{}
	for _, v := range res.GetVnodes() {
		bySurvivor[v.GetSurvivor()] = append(bySurvivor[v.GetSurvivor()], v.GetVnode())
	}
	if gone, ok := bySurvivor[""]; ok {
		t.line("Vnodes %v have no replica left. All their topics are lost.", gone)
		delete(bySurvivor, "")
	}
	for _, survivor := range slices.Sorted(maps.Keys(bySurvivor)) {
		t.row(fmt.Sprintf("Vnodes %v carry on from %s.", bySurvivor[survivor], survivor))
	}
	if len(bySurvivor) > 0 {
		t.line("Their latest changes to topics, segments and group cursors may be lost. So may records that")
		t.line("the remaining nodes do not hold, which can be listed only once those vnodes answer again.")
	}
	printSegmentLosses(t, res)
	if len(res.GetVnodes())+len(res.GetSegments()) == 0 {
		t.line("Nothing would be lost.")
	}
}

func printSegmentLosses(t *table, res *rebalancerv1.RecoverResponse) {
	for i, s := range res.GetSegments() {
		if i == 0 {
			t.row("TOPIC", "SEGMENT", "RECORDS KEPT", "RECORDS LOST")
		}
		lost := fmt.Sprint(s.GetLostRecords())
		if s.GetOpen() {
			lost = "any after those"
		}
		t.row(s.GetTopic(), s.GetSegment(), s.GetKeptRecords(), lost)
	}
}
