package main

import (
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/telemetry"
	"github.com/braid/braid/pkg/client"
)

// clientFlags are the flags of the commands that use the Go client.
type clientFlags struct {
	*remote
	zone string
}

// addClientFlags adds remoteFlags and --timeout to cmd and its subcommands.
func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{remote: remoteFlags(cmd)}
	f.retries(cmd)
	return f
}

// run makes a command's RunE of a function that needs a client.
func (f *clientFlags) run(do func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	// Connecting first explains a failure in terms of the flags.
	return f.connected(func(cmd *cobra.Command, _ *operator.Cluster, args []string) error {
		if f.timeout <= 0 {
			return usageErrorf("--timeout must be positive, such as 30s")
		}
		ctx := cmd.Context()
		secure, err := f.tlsConfig()
		if err != nil {
			return err
		}
		traces, err := telemetry.ForClient(ctx)
		if err != nil {
			return err
		}
		defer traces.Close(ctx)
		c, err := client.New(client.Config{
			Addrs: f.addrs, Token: f.token, TLS: secure, Timeout: f.timeout, Zone: f.zone, TracerProvider: traces.TracerProvider,
		})
		if err != nil {
			return err
		}
		defer c.Close()
		return do(cmd, c, args)
	})
}
