package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/render"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func groupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "group",
		Short: "Inspect and move consumer groups",
		Long:  "Inspect and move consumer groups. A group belongs to one topic, and is created by its first member.",
	}
	f := addClientFlags(cmd)
	cmd.AddCommand(groupListCommand(f), groupDescribeCommand(f), groupResetCommand(f), groupSkipCommand(f), groupDeleteCommand(f))
	for _, sub := range cmd.Commands() {
		if sub.ValidArgsFunction = f.completeTopic; strings.Contains(sub.Use, "GROUP") {
			sub.ValidArgsFunction = f.completeTopicAndGroup
		}
	}
	return cmd
}

func groupListCommand(f *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "list [TOPIC]",
		Short:   "List the groups of a topic, or of all topics",
		Example: "  braid group list\n  braid group list orders",
		Args:    cobra.MaximumNArgs(1),
		RunE: f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
			list := c.ListAllGroups
			if len(args) > 0 {
				list = func(ctx context.Context) ([]*logv1.Group, error) { return c.ListGroups(ctx, args[0]) }
			}
			groups, err := list(cmd.Context())
			if err != nil {
				return err
			}
			return f.print(cmd, &logv1.ListGroupsResponse{Groups: groups}, func(t *render.Table) { t.Groups(groups) })
		}),
	}
}

func groupResetCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reset TOPIC GROUP",
		Short: "Move a group's cursor",
		Long: `Move a group's cursor, and print the former one. Live members are fenced, and go on
from the new place by themselves. A group that does not exist is created.`,
		Example: `  braid group reset orders billing --to 2h --dry-run
  braid group reset orders billing --to end
  braid group reset orders billing --cursor FORMER`,
		Args: cobra.ExactArgs(2),
	}
	to := cmd.Flags().String("to", "", "`where` to go on: start, end, an RFC 3339 time, or a duration ago such as 15m")
	cursor := cmd.Flags().String("cursor", "", "go on from this cursor")
	dryRun := cmd.Flags().Bool("dry-run", false, "show the outcome, and change nothing")
	cmd.Flags().BoolP("yes", "y", false, "has no effect: a reset can be undone, so it does not ask")
	cmd.MarkFlagsMutuallyExclusive("to", "cursor")
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		target, err := parsePosition(*to)
		switch {
		case err != nil:
			return usageErrorf("--to: %w", err)
		case *cursor != "":
			target = client.AtCursor(*cursor)
		case *to == "":
			return usageErrorf("say where the group goes on, with --to start, --to end, --to TIME or --cursor")
		}
		reset := c.ResetGroup
		if *dryRun {
			reset = c.PreviewReset
		}
		res, err := reset(cmd.Context(), args[0], args[1], target)
		if err != nil {
			return err
		}
		return f.print(cmd, res, func(t *render.Table) { t.Reset(res, *dryRun) })
	})
	return cmd
}

func groupSkipCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "skip TOPIC GROUP",
		Short: "Pass the record that a group is stuck on",
		Long: `Commit the record that 'braid group describe' shows, without its being handled. It stays
in the topic. The member that holds its range is fenced, and goes on after it.`,
		Example: "  braid group skip orders billing\n  braid group skip orders billing --range 3 --yes",
		Args:    cobra.ExactArgs(2),
	}
	id := cmd.Flags().Uint64("range", 0, "pass the next record of the range with this `id` instead")
	confirm := confirmFlag(cmd)
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		described, err := c.DescribeGroup(cmd.Context(), args[0], args[1])
		if err != nil {
			return err
		}
		record, err := recordToSkip(described, *id)
		if err != nil {
			return err
		}
		if err := confirm.ask(cmd, fmt.Sprintf("Have group %q pass %s without handling it", args[1], render.Waiting(record))); err != nil {
			return err
		}
		if err := c.SkipRecord(cmd.Context(), args[0], args[1], record); err != nil {
			return err
		}
		return f.print(cmd, record, func(t *render.Table) { t.Line("Group %s has passed %s.", args[1], render.Waiting(record)) })
	})
	return cmd
}

func recordToSkip(described *logv1.DescribeGroupResponse, id uint64) (*logv1.Waiting, error) {
	if id == 0 && described.GetStuck() != nil {
		return described.GetStuck(), nil
	}
	for _, r := range described.GetRanges() {
		if r.GetRange() == id && r.GetNext() != nil {
			return r.GetNext(), nil
		}
	}
	g := described.GetGroup()
	return nil, fmt.Errorf("group %q is not waiting at a record there, so there is nothing to skip; see `braid group describe %s %s`", g.GetName(), g.GetTopic(), g.GetName())
}

func groupDeleteCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete TOPIC GROUP",
		Short:   "Forget a group that has no members",
		Example: "  braid group delete orders billing --yes",
		Args:    cobra.ExactArgs(2),
	}
	confirm := confirmFlag(cmd)
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if err := confirm.ask(cmd, fmt.Sprintf("Delete group %q of topic %q, and forget what it has committed", args[1], args[0])); err != nil {
			return err
		}
		if err := c.DeleteGroup(cmd.Context(), args[0], args[1]); err != nil {
			return err
		}
		return f.print(cmd, map[string]string{"topic": args[0], "deleted": args[1]}, func(t *render.Table) { t.Line("Deleted group %s.", args[1]) })
	})
	return cmd
}

func groupDescribeCommand(f *clientFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "describe TOPIC GROUP",
		Short:   "Show a group's members, its lag, and the record that it is stuck on",
		Example: "  braid group describe orders billing",
		Args:    cobra.ExactArgs(2),
		RunE: f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
			described, err := c.DescribeGroup(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return f.print(cmd, described, func(t *render.Table) { t.Group(described) })
		}),
	}
}
