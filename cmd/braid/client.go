package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/lines"
	"github.com/braid/braid/internal/telemetry"
	"github.com/braid/braid/pkg/client"
)

const defaultClientTimeout = 30 * time.Second

// clientFlags are the flags of the commands that use the Go client.
type clientFlags struct {
	*remote
	cfg client.Config
}

// addClientFlags adds remoteFlags and --timeout to cmd and its subcommands.
func addClientFlags(cmd *cobra.Command) *clientFlags {
	f := &clientFlags{remote: remoteFlags(cmd)}
	cmd.PersistentFlags().DurationVar(&f.cfg.Timeout, "timeout", defaultClientTimeout, "how long to retry while the cluster cannot serve")
	return f
}

// run makes a command's RunE of a function that needs a client.
func (f *clientFlags) run(do func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if f.cfg.Timeout <= 0 {
			return usageErrorf("--timeout must be positive, such as 30s")
		}
		ctx := cmd.Context()
		if _, err := f.dial(ctx); err != nil { // it explains a failure in terms of the flags
			return err
		}
		secure, err := f.tlsConfig()
		if err != nil {
			return err
		}
		traces, err := telemetry.ForClient(ctx)
		if err != nil {
			return err
		}
		defer traces.Close(ctx)
		cfg := f.cfg
		cfg.Addrs, cfg.Token, cfg.TLS, cfg.TracerProvider = f.addrs, f.token, secure, traces.TracerProvider
		c, err := client.New(cfg)
		if err != nil {
			return err
		}
		defer c.Close()
		return do(cmd, c, args)
	}
}

// formatFlags say how a line holds a record.
type formatFlags struct {
	name      *choice
	separator *string
}

func addFormatFlags(cmd *cobra.Command) formatFlags {
	return formatFlags{
		choiceFlag(cmd, "format", "", "lines: a line is a value; json: a line is a whole record", "lines", "json"),
		cmd.Flags().String("key-separator", "", "in the lines format, the `text` between a line's key and its value"),
	}
}

func (f formatFlags) format() (lines.Format, error) {
	switch {
	case strings.Contains(*f.separator, "\n"):
		return nil, usageErrorf("--key-separator cannot hold a line feed")
	case f.name.value == "lines":
		return lines.Raw{Separator: []byte(*f.separator)}, nil
	case *f.separator != "":
		return nil, usageErrorf("--key-separator is for the lines format; in JSON a key has its own field")
	}
	return lines.JSON{}, nil
}
