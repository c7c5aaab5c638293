package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/pkg/client"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

const completionTimeout = 2 * time.Second

// completeTopic offers the cluster's topics for a command's first argument.
func (f *clientFlags) completeTopic(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var topics []*logv1.Topic
	directive := lookUp(cmd, f.run(func(cmd *cobra.Command, c *client.Client, _ []string) (err error) {
		topics, err = c.ListTopics(cmd.Context(), prefix)
		return err
	}))
	return names(topics, prefix), directive
}

// completeTopicAndFile leaves the second argument to the shell.
func (f *clientFlags) completeTopicAndFile(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return f.completeTopic(cmd, args, prefix)
}

// completeTopicAndGroup offers the topic's groups once that has been typed.
func (f *clientFlags) completeTopicAndGroup(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return f.completeTopic(cmd, args, prefix)
	}
	var groups []*logv1.Group
	directive := lookUp(cmd, f.run(func(cmd *cobra.Command, c *client.Client, _ []string) (err error) {
		groups, err = c.ListGroups(cmd.Context(), args[0])
		return err
	}))
	return names(groups, prefix), directive
}

// completeNode offers the names of the cluster's members where a command's usage has NODE.
func (r *remote) completeNode(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 && !strings.Contains(cmd.Use, "NODE...") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var res *membershipv1.ListMembersResponse
	directive := lookUp(cmd, r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) (err error) {
		res, err = c.Membership().ListMembers(cmd.Context(), &membershipv1.ListMembersRequest{})
		return err
	}))
	return names(res.GetMembers(), prefix), directive
}

// lookUp runs list as cmd would be run, but briefly.
func lookUp(cmd *cobra.Command, list func(*cobra.Command, []string) error) cobra.ShellCompDirective {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	cmd.SetContext(ctx)
	if settleFlags(cmd, nil) != nil || list(cmd, nil) != nil {
		return cobra.ShellCompDirectiveError
	}
	return cobra.ShellCompDirectiveNoFileComp
}

func names[T interface{ GetName() string }](things []T, prefix string) (found []cobra.Completion) {
	for _, thing := range things {
		if strings.HasPrefix(thing.GetName(), prefix) {
			found = append(found, thing.GetName())
		}
	}
	return slices.Compact(found)
}
