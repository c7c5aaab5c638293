package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/lines"
	"github.com/braid/braid/pkg/client"
)

// consumeFlags say which records to print, and how.
type consumeFlags struct {
	*clientFlags
	formats      formatFlags
	from, cursor string
	follow       bool
	max          uint64
	printCursor  bool
	group        string
	member       client.MemberConfig
}

func consumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one to a line",
		Long: `Print a topic's records, one to a line, from the start up to the present end.

Each key's records come in the order written. The json format, which -o json also
selects, has keys, headers and timestamps, and is safe for any bytes.

With --group it shares the topic with the group's other members, goes on from the
group's cursor, and commits each record once its line is written.`,
		Example: `  braid consume orders
  braid consume orders --from 15m --follow
  braid consume orders --max 100 --print-cursor
  braid consume orders --group billing --follow
  braid consume orders --format json | braid produce copy --format json`,
		Args: cobra.ExactArgs(1),
	}
	f := &consumeFlags{clientFlags: addClientFlags(cmd), formats: addFormatFlags(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&f.from, "from", "start", "`where` to begin: start, end, an RFC 3339 time, or a duration ago such as 15m")
	flags.StringVar(&f.cursor, "cursor", "", "begin at this cursor")
	flags.BoolVarP(&f.follow, "follow", "f", false, "wait for new records")
	flags.Uint64Var(&f.max, "max", 0, "stop after this many records (0 is no limit)")
	flags.BoolVar(&f.printCursor, "print-cursor", false, "finally print, on standard error, the cursor to go on from")
	flags.StringVar(&f.zone, "zone", "", "prefer replicas on nodes with this attribute, as `key=value`")
	flags.StringVar(&f.group, "group", "", "read as a member of the consumer group with this `name`")
	flags.DurationVar(&f.member.ProgressTimeout, "progress-timeout", 0, "with --group, how long the output may block before the member is evicted (default 30s)")
	cmd.MarkFlagsMutuallyExclusive("from", "cursor")
	cmd.ValidArgsFunction = f.completeTopic
	_ = cmd.RegisterFlagCompletionFunc("group", f.completeTopicAndGroup) // the flag exists
	cmd.RunE = f.run(f.consume)
	return cmd
}

func (f *consumeFlags) consume(cmd *cobra.Command, c *client.Client, args []string) error {
	if f.json() {
		f.formats.name.value = "json"
	}
	format, err := f.formats.format()
	if err != nil {
		return err
	}
	out, hide := cmd.OutOrStdout(), func() {}
	if _, ok := regularSize(out); ok && !f.follow {
		bar := progress(cmd, "consuming", 0)
		out, hide = io.MultiWriter(out, bar), bar.Close
	}
	defer hide()
	if cmd.Flags().Changed("group") {
		return f.consumeGroup(cmd, c, args[0], out, format)
	}
	from, err := parsePosition(f.from)
	if err != nil {
		return usageErrorf("--from: %w", err)
	}
	if f.cursor != "" {
		from = client.AtCursor(f.cursor)
	}
	consumer, err := c.Consumer(cmd.Context(), args[0], client.ConsumerConfig{From: from, Follow: f.follow})
	if err != nil {
		return err
	}
	defer consumer.Close()
	err = lines.Consume(cmd.Context(), consumer, out, format, f.max)
	hide()
	if _, unwritten := errors.AsType[*fs.PathError](err); f.printCursor && !unwritten {
		fmt.Fprintln(cmd.ErrOrStderr(), consumer.Cursor())
	}
	if f.follow && errors.Is(err, context.Canceled) {
		return nil // Ctrl-C is how following ends
	}
	return err
}

func (f *consumeFlags) consumeGroup(cmd *cobra.Command, c *client.Client, topic string, out io.Writer, format lines.Format) error {
	for _, flag := range []string{"from", "cursor", "print-cursor"} {
		if cmd.Flags().Changed(flag) {
			return usageErrorf("--%s does not go with --group, which keeps its own cursor; `braid group reset` moves it, and `braid group describe` shows it", flag)
		}
	}
	f.member.Name, f.member.StopAtEnd = fmt.Sprint("cli-", os.Getpid()), !f.follow
	member, err := c.Join(cmd.Context(), topic, f.group, f.member)
	if err != nil {
		return err
	}
	err = lines.ConsumeGroup(cmd.Context(), member, out, format, f.max, func(err error) { printError(cmd.ErrOrStderr(), err) })
	if f.follow && errors.Is(err, context.Canceled) {
		err = nil // Ctrl-C is how following ends
	}
	return errors.Join(err, member.Close())
}
