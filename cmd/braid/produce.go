package main

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/lines"
	"github.com/braid/braid/pkg/client"
)

func produceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Store each line of standard input as a record",
		Long: `Store each line of standard input as a record, and exit 0 once all are acknowledged.

The lines format keeps every byte but the line feed. The json format takes what
'braid consume --format json' prints: keys, headers, timestamps and binary values.
At a bad line, the lines before it are stored and the rest are not.`,
		Example: `  echo hello | braid produce orders
  braid produce orders --key-separator , < orders.csv
  echo '{"keyText": "order-42", "valueText": "paid"}' | braid produce orders --format json`,
		Args: cobra.ExactArgs(1),
	}
	f, formats := addClientFlags(cmd), addFormatFlags(cmd)
	var cfg client.ProducerConfig
	cmd.Flags().BoolVar(&cfg.Compress, "compress", false, "store the records compressed with zstd")
	cmd.Flags().BoolVar(&cfg.Spread, "spread", false, "scatter records that have no key over the ranges, giving up their order")
	cmd.ValidArgsFunction = f.completeTopic
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) error {
		format, err := formats.format()
		if err != nil {
			return err
		}
		// A wrong name must not wait for the first line.
		if _, err := c.DescribeTopic(cmd.Context(), args[0]); err != nil {
			return err
		}
		if isTerminal(cmd.InOrStdin()) {
			fmt.Fprintln(cmd.ErrOrStderr(), "Type one record a line, and Ctrl-D to finish.")
		}
		stored, err := lines.Produce(cmd.Context(), c.Producer(args[0], cfg), cmd.InOrStdin(), format)
		if err != nil {
			return err
		}
		return f.print(cmd, map[string]uint64{"stored": stored}, func(t *table) {
			t.line("Stored %s in %s.", english.Plural(int(stored), "record", ""), args[0])
		})
	})
	return cmd
}
