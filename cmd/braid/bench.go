package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/loadgen"
	"github.com/braid/braid/internal/render"
	"github.com/braid/braid/pkg/client"
	"github.com/braid/braid/pkg/record"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure how fast the cluster stores and serves records",
		Long: `Fill a new topic with incompressible records, read them back, and delete the topic.

Without --callers, records are sent as fast as the cluster takes them, so their
latency includes the time in the client's buffer.`,
		Example: `  braid bench
  braid bench --size 100 --records 5000000
  braid bench --callers 1 --duration 5s`,
	}
	f, settings := addClientFlags(cmd), addTopicFlags(cmd)
	var cfg loadgen.Config
	flags := cmd.Flags()
	flags.IntVar(&cfg.ValueBytes, "size", 1024, "`bytes` in each value")
	flags.Uint64Var(&cfg.Records, "records", 500_000, "stop producing after this many records")
	flags.DurationVar(&cfg.Duration, "duration", 10*time.Second, "stop producing after this long")
	flags.Uint64Var(&cfg.Keys, "keys", 0, "spread the records over this many keys (0 gives them none)")
	flags.IntVar(&cfg.Callers, "callers", 0, "use this many callers, each with one record in flight")
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		if cfg.ValueBytes < 0 || cfg.ValueBytes > record.MaxRecordBytes || cfg.Records == 0 || cfg.Duration <= 0 || cfg.Callers < 0 {
			return usageErrorf("--size must be from 0 to %d, --records and --duration positive, and --callers not negative", record.MaxRecordBytes)
		}
		cfg.Settings = settings.settings(nil)
		if isTerminal(cmd.ErrOrStderr()) {
			fmt.Fprintf(cmd.ErrOrStderr(), "Producing for up to %s, then reading back.\n", cfg.Duration)
		}
		result, err := loadgen.Run(cmd.Context(), c, cfg)
		if err != nil {
			return err
		}
		return f.print(cmd, result, func(t *render.Table) {
			t.Row("", "RECORDS", "SECONDS", "RECORDS/S", "MB/S")
			rateRow(t, "produce", result.Produce)
			rateRow(t, "consume", result.Consume)
			t.Line("\nAcknowledged in %.2f ms at the median, %.2f ms at p99 and %.2f ms at most.", result.P50Millis, result.P99Millis, result.MaxMillis)
		})
	})
	return cmd
}

func rateRow(t *render.Table, name string, r loadgen.Rate) {
	t.Row(name, humanize.Comma(int64(r.Records)), fmt.Sprintf("%.2f", r.Seconds),
		humanize.Comma(int64(r.RecordsPerSecond)), fmt.Sprintf("%.1f", r.BytesPerSecond/1e6))
}
