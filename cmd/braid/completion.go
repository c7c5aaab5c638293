package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/pkg/client"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

const completionTimeout = 2 * time.Second

// completeTopic offers the cluster's topics for a command's first argument.
func (f *clientFlags) completeTopic(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	directive := completeFirst(cmd, args, f.run(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		topics, err := c.ListTopics(cmd.Context(), prefix)
		for _, topic := range topics {
			names = append(names, topic.GetName())
		}
		return err
	}))
	return names, directive
}

// completeNode offers the names of the cluster's members for a command's first argument.
func (r *remote) completeNode(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var names []cobra.Completion
	directive := completeFirst(cmd, args, onCluster(r, func(ctx context.Context, c *clusterCall) error {
		res, err := c.membership().ListMembers(ctx, &membershipv1.ListMembersRequest{})
		for _, member := range res.GetMembers() {
			if strings.HasPrefix(member.GetName(), prefix) {
				names = append(names, member.GetName())
			}
		}
		return err
	}))
	return slices.Compact(names), directive
}

// completeFirst runs list as cmd would be run, unless the first argument has been typed.
func completeFirst(cmd *cobra.Command, args []string, list func(*cobra.Command, []string) error) cobra.ShellCompDirective {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	cmd.SetContext(ctx)
	if len(args) == 0 && (completeFlags(cmd, nil) != nil || list(cmd, nil) != nil) {
		return cobra.ShellCompDirectiveError
	}
	return cobra.ShellCompDirectiveNoFileComp
}
