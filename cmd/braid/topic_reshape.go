package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/render"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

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
		return f.print(cmd, &logv1.SplitRangeResponse{Ranges: ranges}, func(t *render.Table) { t.Ranges(ranges, nil) })
	})
	return cmd
}
