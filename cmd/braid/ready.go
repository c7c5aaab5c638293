package main

import (
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
)

func readyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Exit with 0 if the nodes at --addr are ready to serve",
		Long: `Exit with 0 if the nodes at --addr are ready to serve, and else say why not.

This is GET /readyz for a container that has no HTTP client. To ask about the
whole cluster, use 'braid cluster status'.`,
		Example: "  braid ready --addr 10.0.0.2:7400",
	}
	r := remoteFlags(cmd)
	cmd.RunE = r.unconnected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
		if err := c.Ready(cmd.Context()); err != nil {
			return err
		}
		return r.report(cmd, map[string]bool{"ready": true}, "Ready.")
	})
	return cmd
}
