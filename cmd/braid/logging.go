package main

import (
	"log/slog"

	"github.com/spf13/cobra"
)

// logging holds the flags of the commands that run nodes.
type logging struct {
	level  slog.Level
	format *choice
}

func loggingFlags(cmd *cobra.Command, level slog.Level) *logging {
	l := &logging{format: choiceFlag(cmd, "log-format", "", "how to write the log on standard error", "text", "json")}
	cmd.Flags().TextVar(&l.level, "log-level", level, "least `level` to log: debug, info, warn or error")
	return l
}

func (l *logging) logger(cmd *cobra.Command) *slog.Logger {
	options := &slog.HandlerOptions{Level: l.level}
	if l.format.value == "json" {
		return slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), options))
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), options))
}
