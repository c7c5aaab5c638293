package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/render"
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
		return f.print(cmd, topic, func(t *render.Table) {
			t.Line("Created topic %s with %s.", topic.GetName(), english.Plural(int(topic.GetRanges()), "range", ""))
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
		return f.print(cmd, &logv1.ListTopicsResponse{Topics: topics}, func(t *render.Table) { t.Topics(topics) })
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
			if err := confirm.ask(cmd, fmt.Sprintf("Let topic %q remove its records beyond %s", args[0], render.Retention(change))); err != nil {
				return err
			}
		}
		topic, err := c.UpdateTopic(cmd.Context(), args[0], change)
		if err != nil {
			return err
		}
		return f.print(cmd, topic, func(t *render.Table) { t.Settings(topic) })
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
		return f.print(cmd, map[string]string{"deleted": args[0]}, func(t *render.Table) { t.Line("Deleted topic %s.", args[0]) })
	})
	return cmd
}

func topicDescribeCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "describe TOPIC",
		Short:             "Show a topic's settings, ranges and segments",
		Example:           "  braid topic describe orders\n  braid topic describe orders --segment 7",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeTopic,
	}
	number := cmd.Flags().Uint64("segment", 0, "instead ask each replica of the segment with this `number` what it holds")
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		topic, err := c.DescribeTopic(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *number == 0 {
			return f.print(cmd, topic, func(t *render.Table) { t.Topic(topic) })
		}
		segment, err := c.DescribeSegment(cmd.Context(), args[0], *number)
		if err != nil {
			return err
		}
		return f.print(cmd, segment, func(t *render.Table) { t.Copies(segment, topic.GetNodeNames()) })
	})
	return cmd
}
