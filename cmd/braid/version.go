package main

import (
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/buildinfo"
)

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  braid version -o json",
	}
	out := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return out.report(cmd, map[string]string{"version": buildinfo.Version()}, "braid version %s", buildinfo.Version())
	}
	return cmd
}
