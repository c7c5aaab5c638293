package main

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/buildinfo"
	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/internal/telemetry"
	"github.com/braid/braid/services/rebalancer"
	"github.com/braid/braid/services/replication/scaling"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve --name NAME --data DIR",
		Short: "Run one node",
		Long: `Run one node, until SIGTERM or Ctrl-C makes it hand over its work and leave.

With neither --join nor --etcd, the node hosts all four services and embeds etcd.
With --join alone, it hosts membership and replication. Once the first nodes are
up, form the cluster with 'braid cluster init'.`,
		Example: `  braid serve --name n1 --data data/n1 --listen 127.0.0.1:7400
  braid serve --name n2 --data data/n2 --listen 127.0.0.1:7401 --join 127.0.0.1:7400
  braid serve --name n3 --data data/n3 --listen 127.0.0.1:7402 --join 127.0.0.1:7400
  braid cluster init`,
	}
	var cfg node.Config
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&cfg.Name, "name", "", "the node's name, which its data directory remembers")
	flags.StringVar(&cfg.DataDir, "data", "", "`directory` for the node's data")
	flags.StringVar(&cfg.Listen, "listen", defaultAddr, "`host:port` to listen on, for clients and nodes alike")
	flags.StringVar(&cfg.Advertise, "advertise", "", "`host:port` at which other nodes reach this one (default --listen)")
	flags.StringVar(&cfg.ClientAdvertise, "client-advertise", "", "`host:port` at which clients reach it (default --advertise)")
	flags.StringSliceVar(&cfg.Join, "join", nil, "`host:port` of any members, which may include this one")
	services := flags.StringSlice("services", nil, "`services` to host: membership, topology, rebalancer, replication")
	flags.StringSliceVar(&cfg.EtcdURLs, "etcd", nil, "`URLs` of etcd, or \"embedded\"")
	flags.StringToStringVar(&cfg.Attributes, "attr", nil, "`key=value` attributes for placement, such as rack=a")
	flags.DurationVar(&cfg.Rebalancer.ReplaceAfter, "replace-after", rebalancer.DefaultReplaceAfter, "how long a node is dead before its replicas are rebuilt elsewhere")
	flags.DurationVar(&cfg.Rebalancer.SettleAfter, "settle-after", rebalancer.DefaultSettleAfter, "how long a move that only evens the load stays planned before it is made")
	scale := scalingFlags(flags)
	secure := tlsFlags(flags)
	flags.StringVar(&cfg.EtcdAuthority, "etcd-ca", "", "PEM `file` of etcd's authority (default --tls-ca)")
	exposureFlags(flags, &cfg.Insecure, &cfg.AllowHosts, &cfg.AllowOrigins)
	flags.IntVar(&cfg.MaxConnections, "max-connections", node.DefaultMaxConnections, "most connections that clients may have open")
	flags.IntVar(&cfg.MaxCalls, "max-calls", node.DefaultMaxCalls, "most calls and streams that clients may have open")
	logs := loggingFlags(cmd, slog.LevelInfo)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if cfg.Name == "" || cfg.DataDir == "" {
			return usageErrorf("a node needs --name and --data; for a cluster that needs no flags, run `braid dev`")
		}
		if cfg.Rebalancer.ReplaceAfter <= 0 || cfg.Rebalancer.SettleAfter <= 0 {
			return usageErrorf("--replace-after and --settle-after must be positive")
		}
		for _, name := range *services {
			service, err := node.ParseService(name)
			if err != nil {
				return usageErrorf("--services: %w", err)
			}
			cfg.Services = append(cfg.Services, service)
		}
		if cfg.Replication.Scaling, err = scale(); err != nil {
			return err
		}
		if cfg.TLS, err = secure(); err != nil {
			return err
		}
		return serve(cmd.Context(), cfg, logs.logger(cmd).With("node", cfg.Name))
	}
	return cmd
}

func exposureFlags(flags *pflag.FlagSet, insecure *bool, hosts, origins *[]string) {
	flags.BoolVar(insecure, "insecure", false, "allow going beyond loopback without TLS, open to whoever can connect")
	flags.StringSliceVar(hosts, "allow-host", nil, "further host `names` by which HTTP/1.1 requests may address the node")
	flags.StringSliceVar(origins, "allow-origin", nil, "`origins` whose web pages may call the node")
}

// scalingFlags returns a function that gives the thresholds at which ranges split and merge.
func scalingFlags(flags *pflag.FlagSet) func() (scaling.Config, error) {
	var cfg scaling.Config
	rate := flags.String("split-rate", humanize.IBytes(scaling.DefaultSplitBytesPerSecond), "`bytes` per second above which a range splits; two merge below a quarter of it")
	flags.DurationVar(&cfg.SplitAfter, "split-after", scaling.DefaultSplitAfter, "how long a range is above that rate before it splits")
	flags.DurationVar(&cfg.MergeAfter, "merge-after", scaling.DefaultMergeAfter, "how long two ranges are below theirs before they merge")
	return func() (scaling.Config, error) {
		bytes, err := humanize.ParseBytes(*rate)
		if err != nil || bytes == 0 || cfg.SplitAfter <= 0 || cfg.MergeAfter <= 0 {
			return cfg, usageErrorf("--split-rate must be a size such as 8MiB, and it, --split-after and --merge-after must be positive")
		}
		cfg.SplitBytesPerSecond = float64(bytes)
		return cfg, nil
	}
}

// tlsFlags returns a function that gives the files named, or nil if none was.
func tlsFlags(flags *pflag.FlagSet) func() (*pki.Config, error) {
	var files pki.Config
	dir := flags.String("certs", "", "secure the node with its `directory` from 'braid certs'")
	flags.StringVar(&files.Certificate, "tls-cert", "", "PEM `file` of the node's certificate chain, in place of the one in --certs")
	flags.StringVar(&files.Key, "tls-key", "", "PEM `file` of its private key")
	flags.StringVar(&files.Authority, "tls-ca", "", "PEM `file` of the authorities that issue peers' certificates")
	flags.StringVar(&files.TokenKeys, "token-keys", "", "PEM `file` of the public keys that sign tokens")
	flags.StringSliceVar(&files.PeerNames, "tls-peer-name", nil, "accept as peers only certificates with a DNS name that matches these `patterns`")
	return func() (*pki.Config, error) {
		if *dir != "" {
			standard := pki.InDir(*dir)
			files.Certificate = cmp.Or(files.Certificate, standard.Certificate)
			files.Key = cmp.Or(files.Key, standard.Key)
			files.Authority = cmp.Or(files.Authority, standard.Authority)
			files.TokenKeys = cmp.Or(files.TokenKeys, standard.TokenKeys)
		}
		if files.Certificate+files.Key+files.Authority+files.TokenKeys == "" && files.PeerNames == nil {
			return nil, nil
		}
		if files.Certificate == "" || files.Key == "" || files.Authority == "" || files.TokenKeys == "" {
			return nil, usageErrorf("TLS needs --certs, or all of --tls-cert, --tls-key, --tls-ca and --token-keys")
		}
		return &files, nil
	}
}

func serve(ctx context.Context, cfg node.Config, logger *slog.Logger) (err error) {
	if cfg.Telemetry, err = telemetry.ForNode(ctx, cfg.Name, logger); err != nil {
		return err
	}
	defer cfg.Telemetry.Close(ctx)
	n, err := node.Start(ctx, cfg)
	if err != nil {
		return err
	}
	logger.Info("serving", "address", n.Addr(), "id", n.ID(), "services", strings.Join(n.Services(), ","),
		"tls", cfg.TLS != nil, "version", buildinfo.Version())
	select {
	case <-ctx.Done():
		logger.Info("shutting down")
	case <-n.Stopping():
		logger.Error("stopping after a failure", "error", n.Err())
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), node.ShutdownTimeout)
	defer cancel()
	return n.Close(ctx)
}
