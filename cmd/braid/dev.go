package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/devcluster"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process",
		Long: `Run a whole cluster in one process, with etcd embedded, formed and ready.
Its data survives restarts. Delete the data directory to start afresh.`,
	}
	var cfg devcluster.Config
	flags := cmd.Flags()
	flags.IntVar(&cfg.Nodes, "nodes", 0, fmt.Sprintf("how many nodes to run (default %d, or as many as --data holds)", devcluster.DefaultNodes))
	flags.StringVar(&cfg.DataDir, "data", "braid-data", "`directory` for all the nodes' data")
	flags.StringVar(&cfg.Listen, "listen", defaultAddr, "`host:port` of the first node; the others take free ports")
	exposureFlags(flags, &cfg.Insecure, &cfg.AllowHosts, &cfg.AllowOrigins)
	logs := loggingFlags(cmd, slog.LevelWarn)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		cfg.Logger = logs.logger(cmd)
		cluster, err := devcluster.Start(ctx, cfg)
		if err != nil {
			return err
		}
		printWelcome(cmd.OutOrStdout(), cluster, cfg.DataDir)
		select {
		case <-ctx.Done():
		case <-cluster.Failed():
		}
		return cluster.Close(context.WithoutCancel(ctx))
	}
	return cmd
}

func printWelcome(w io.Writer, cluster *devcluster.Cluster, dataDir string) {
	braid := os.Args[0]
	if strings.Contains(braid, "go-build") { // the binary of `go run` is not on the path
		braid = "go run ./cmd/braid"
	}
	var addr string
	if cluster.Addr() != defaultAddr {
		addr = " --addr " + cluster.Addr()
	}
	fmt.Fprintf(w, `Braid is ready at %[1]s (nodes: %[2]d, data: %[3]s). In another terminal, try:

  %[4]s topic create orders%[5]s
  echo hello | %[4]s produce orders%[5]s
  %[4]s consume orders%[5]s
  %[4]s cluster status%[5]s

The console is at http://%[1]s
Press Ctrl-C to stop.
`, cluster.Addr(), len(cluster.Addrs()), dataDir, braid, addr)
}
