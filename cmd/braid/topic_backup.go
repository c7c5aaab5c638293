package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/render"
	"github.com/braid/braid/pkg/backup"
	"github.com/braid/braid/pkg/client"
)

func topicExportCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export TOPIC [FILE]",
		Short: "Write a backup of a topic",
		Long: `Write a topic's settings, records and group cursors to a file or, with none or -, to
standard output. Producers and consumers carry on. The file appears only once it is whole.`,
		Example: `  braid topic export orders orders.braid
  braid topic export orders | braid topic import orders --addr other:7400`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: f.completeTopicAndFile,
	}
	confirm := confirmFlag(cmd)
	cmd.RunE = f.run(func(cmd *cobra.Command, c *client.Client, args []string) (err error) {
		topic, path := args[0], fileArgument(args[1:])
		if path == "" && isTerminal(cmd.OutOrStdout()) {
			return usageErrorf("a backup is binary; name a file, or redirect the output")
		}
		if _, err := os.Stat(path); err == nil {
			if err := confirm.ask(cmd, fmt.Sprintf("Replace %q", path)); err != nil {
				return err
			}
		}
		described, err := c.DescribeTopic(cmd.Context(), topic)
		if err != nil {
			return err
		}
		var summary backup.Summary
		export := func(out io.Writer) (err error) {
			bar := progress(cmd, "exporting", int64(described.GetBytes()))
			defer bar.Close()
			summary, err = backup.Export(cmd.Context(), c, topic, io.MultiWriter(out, bar))
			return err
		}
		if path != "" {
			err = backup.WriteFile(path, export)
		} else if err = export(cmd.OutOrStdout()); readerLeft(err) {
			err = errors.New("the output was closed before the backup was whole")
		}
		if err != nil {
			return err
		}
		if path == "" {
			cmd.SetOut(cmd.ErrOrStderr())
		}
		return f.printBackup(cmd, "Exported", summary)
	})
	return cmd
}

func topicImportCommand(f *clientFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import TOPIC [FILE]",
		Short: "Create a topic from a backup",
		Long: `Create a topic from a file that 'braid topic export' wrote or, with none or -, from standard
input. It may have any name. An import that fails deletes what it has written, and
one that was killed leaves a topic that 'braid topic list' shows as part of an import.`,
		Example: `  braid topic import orders orders.braid
  braid topic import orders orders.braid --check`,
		Args: cobra.RangeArgs(1, 2),
	}
	var cfg backup.ImportConfig
	check := cmd.Flags().Bool("check", false, "only verify the file, which needs no cluster")
	cmd.Flags().BoolVar(&cfg.DefaultPlacement, "default-placement", false, "place the topic by this cluster's policy, and not as it was")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg.Topic = args[0]
		in, size, err := openBackup(cmd, fileArgument(args[1:]))
		if err != nil {
			return err
		}
		defer in.Close()
		read := func(doing, done string, use func(io.Reader) (backup.Summary, error)) error {
			bar := progress(cmd, doing, size)
			summary, err := use(io.TeeReader(interruptible(cmd.Context(), in), bar))
			if bar.Close(); err != nil {
				return err
			}
			return f.printBackup(cmd, done, summary)
		}
		if *check {
			return read("checking", "The backup is whole: it holds", func(r io.Reader) (backup.Summary, error) { return backup.Verify(cmd.Context(), r) })
		}
		return f.run(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			return read("importing", "Imported", func(r io.Reader) (backup.Summary, error) { return backup.Import(cmd.Context(), c, r, cfg) })
		})(cmd, nil)
	}
	return cmd
}

// fileArgument is the path among args, or "" for a standard stream.
func fileArgument(args []string) string {
	if len(args) == 0 || args[0] == "-" {
		return ""
	}
	return args[0]
}

// openBackup also gives the size, or 0 if that is unknown.
func openBackup(cmd *cobra.Command, path string) (io.ReadCloser, int64, error) {
	if path == "" {
		if isTerminal(cmd.InOrStdin()) {
			return nil, 0, usageErrorf("name the file after the topic, or pipe it in")
		}
		return io.NopCloser(cmd.InOrStdin()), 0, nil
	}
	file, err := os.Open(path)
	size, _ := regularSize(file)
	return file, size, err
}

func (f *clientFlags) printBackup(cmd *cobra.Command, done string, s backup.Summary) error {
	return f.print(cmd, s, func(t *render.Table) {
		t.Line("%s topic %q, with %s and %s.", done, s.Topic, render.Records(s.Records), english.Plural(s.Groups, "group", ""))
		for _, group := range s.Expired {
			t.Line("Group %s is left out, since retention has passed it.", group)
		}
	})
}
