package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/devcluster"
	"github.com/braid/braid/internal/render"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a whole cluster in one process",
		Long: `Run a whole cluster in one process, with etcd embedded, formed and ready.
Its data survives restarts. Delete the data directory to start afresh.`,
		Example: `  braid dev
  braid dev --nodes 1 --data /tmp/scratch --listen 127.0.0.1:7500`,
	}
	var cfg devcluster.Config
	flags := cmd.Flags()
	flags.IntVar(&cfg.Nodes, "nodes", 0, fmt.Sprintf("how many nodes to run (default %d, or as many as --data holds)", devcluster.DefaultNodes))
	flags.StringVar(&cfg.DataDir, "data", "braid-data", "`directory` for all the nodes' data")
	flags.StringVar(&cfg.Listen, "listen", defaultAddr, "`host:port` of the first node; the others take free ports")
	exposureFlags(flags, &cfg.Insecure, &cfg.AllowHosts, &cfg.AllowOrigins)
	logs, out := loggingFlags(cmd, slog.LevelWarn), outputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		cfg.Logger = logs.logger(cmd)
		cluster, err := devcluster.Start(ctx, cfg)
		if err != nil {
			return err
		}
		ready := map[string]any{"addrs": cluster.Addrs(), "data": cfg.DataDir}
		_ = out.print(cmd, ready, func(t *render.Table) { welcome(t, cluster, cfg.DataDir) }) // the cluster serves, whoever reads this
		select {
		case <-ctx.Done():
		case <-cluster.Failed():
		}
		return cluster.Close(context.WithoutCancel(ctx))
	}
	return cmd
}

func welcome(t *render.Table, cluster *devcluster.Cluster, dataDir string) {
	braid := os.Args[0]
	if strings.Contains(braid, "go-build") { // the binary of `go run` is not on the path
		braid = "go run ./cmd/braid"
	}
	var addr string
	if cluster.Addr() != defaultAddr {
		addr = " --addr " + cluster.Addr()
	}
	t.Line(`Braid is ready at %[1]s (nodes: %[2]d, data: %[3]s). In another terminal, try:

  %[4]s topic create orders%[5]s
  echo hello | %[4]s produce orders%[5]s
  %[4]s consume orders%[5]s
  %[4]s cluster status%[5]s

The console is at http://%[1]s
Press Ctrl-C to stop.`, cluster.Addr(), len(cluster.Addrs()), dataDir, braid, addr)
}
