package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

func topicCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "topic", Short: "Create, inspect and reshape topics"}
	f := addClientFlags(cmd)
	cmd.AddCommand(
		topicCreateCommand(f), topicListCommand(f), topicDescribeCommand(f), topicUpdateCommand(f),
		topicDeleteCommand(f), topicSplitCommand(f), topicMergeCommand(f), topicExportCommand(f), topicImportCommand(f),
	)
	return cmd
}

func topicCreateCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic",
		Long: `Create a topic. It splits and merges its ranges as its load changes, keeps every
record, and is placed by the cluster's policy, unless flags say otherwise.`,
		Example: `  braid topic create orders
  braid topic create clicks --ranges 8 --retention-age 7d
  braid topic create journal --max-ranges 1 --replicas 5`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	flags := addTopicFlags(cmd)
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		topic, err := c.CreateTopic(cmd.Context(), args[0], flags.settings(nil))
		if err != nil {
			return err
		}
		return f.print(cmd, topic, func(t *table) {
			t.line("Created topic %s with %s.", topic.GetName(), english.Plural(int(topic.GetRanges()), "range", ""))
		})
	})
	return cmd
}

func topicListCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List topics", Example: "  braid topic list --prefix orders."}
	prefix := cmd.Flags().String("prefix", "", "list only names that begin with this")
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		topics, err := c.ListTopics(cmd.Context(), *prefix)
		if err != nil {
			return err
		}
		return f.print(cmd, &logv1.ListTopicsResponse{Topics: topics}, func(t *table) {
			t.row("NAME", "RANGES", "KEEPS", "CREATED")
			for _, topic := range topics {
				t.row(topic.GetName(), topic.GetRanges(), describeRetention(topic.GetSettings()), describeTime(topic.GetCreateTime()))
			}
		})
	})
	return cmd
}

func topicUpdateCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "update TOPIC",
		Short: "Change a topic's settings",
		Long:  "Change the settings that flags name, and leave the others. A shorter retention asks first.",
		Example: `  braid topic update orders --max-ranges 256
  braid topic update clicks --retention-bytes 500GB --yes`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeTopic,
	}
	flags, confirm := addTopicFlags(cmd), confirmFlag(cmd)
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		described, err := c.DescribeTopic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		present := described.GetTopic().GetSettings()
		change := flags.settings(present.GetPlacement())
		if proto.Size(change) == 0 {
			return usageErrorf("name a setting to change, such as --retention-age 7d")
		}
		if keepsLess(change, present) {
			if err := confirm.ask(cmd, fmt.Sprintf("Let topic %q remove its records beyond %s", args[0], describeRetention(change))); err != nil {
				return err
			}
		}
		topic, err := c.UpdateTopic(cmd.Context(), args[0], change)
		if err != nil {
			return err
		}
		return f.print(cmd, topic, func(t *table) { settingsRows(t, topic) })
	})
	return cmd
}

func topicDeleteCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "delete TOPIC",
		Short:             "Destroy a topic, its records and its groups",
		Example:           "  braid topic delete scratch --yes",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeTopic,
	}
	confirm := confirmFlag(cmd)
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if err := confirm.ask(cmd, fmt.Sprintf("Delete topic %q and all its records", args[0])); err != nil {
			return err
		}
		if err := c.DeleteTopic(cmd.Context(), args[0]); err != nil {
			return err
		}
		return f.print(cmd, map[string]string{"deleted": args[0]}, func(t *table) { t.line("Deleted topic %s.", args[0]) })
	})
	return cmd
}

func topicSplitCommand(f *clientFlags) *cobra.Command {
	return reshapeCommand(f, (*client.Client).SplitRange, "split the range with this `id` (default: the widest)", &cobra.Command{
		Use:     "split TOPIC",
		Short:   "Cut a range in halves",
		Long:    "Cut a range in halves. Nothing is copied, and producers and consumers carry on.",
		Example: "  braid topic split orders\n  braid topic split orders --range 3",
	})
}

func topicMergeCommand(f *clientFlags) *cobra.Command {
	return reshapeCommand(f, (*client.Client).MergeRanges, "merge the range with this `id` (default: the narrowest pair)", &cobra.Command{
		Use:     "merge TOPIC",
		Short:   "Join a range with its buddy",
		Long:    "Join a range with the other half of the range that it was cut from. Nothing is copied.",
		Example: "  braid topic merge orders\n  braid topic merge orders --range 4",
	})
}

type reshape func(*client.Client, context.Context, string, uint64) ([]*logv1.Range, error)

func reshapeCommand(f *clientFlags, call reshape, rangeUsage string, cmd *cobra.Command) *cobra.Command {
	id := cmd.Flags().Uint64("range", 0, rangeUsage)
	cmd.Args, cmd.ValidArgsFunction = cobra.ExactArgs(1), f.completeTopic
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		ranges, err := call(c, cmd.Context(), args[0], *id)
		if err != nil {
			return err
		}
		return f.print(cmd, &logv1.SplitRangeResponse{Ranges: ranges}, func(t *table) { rangeRows(t, ranges, nil) })
	})
	return cmd
}
