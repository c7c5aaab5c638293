package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/lines"
	"github.com/braid/braid/internal/render"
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
  braid produce orders --key-separator $'\t' < orders.tsv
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
		in, hide := cmd.InOrStdin(), func() {}
		if size, ok := regularSize(in); ok {
			bar := progress(cmd, "producing", size)
			in, hide = io.TeeReader(in, bar), bar.Close
		}
		stored, err := lines.Produce(cmd.Context(), c.Producer(args[0], cfg), in, format)
		if hide(); err != nil {
			return err
		}
		return f.print(cmd, map[string]uint64{"stored": stored}, func(t *render.Table) {
			t.Line("Stored %s in %s.", render.Records(stored), args[0])
		})
	})
	return cmd
}
