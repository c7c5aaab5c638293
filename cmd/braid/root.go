package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/braid/braid/internal/buildinfo"
)

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "braid",
		Short: "A durable, self-balancing log store",
		Long: `Braid is a durable, self-balancing log store. Start with 'braid dev'.

Every flag is also an environment variable: --addr is BRAID_ADDR, and
--key-separator is BRAID_KEY_SEPARATOR. The flag wins over the variable.`,
		Version:           buildinfo.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: settleFlags,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageErrorf("%w", err) })

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Run a cluster:", devCommand(), serveCommand(), certsCommand(), tokenCommand())
	group("Use it:", topicCommand(), produceCommand(), consumeCommand(), groupCommand())
	group("Operate it:", clusterCommand(), readyCommand(), benchCommand())
	root.AddCommand(versionCommand())
	root.InitDefaultCompletionCmd()

	markUsageErrors(root)
	return root
}

// settleFlags fills the flags that were not given from the environment, and
// then checks that they are all there and agree.
func settleFlags(cmd *cobra.Command, _ []string) error {
	var err error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		variable := "BRAID_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(variable)
		if err != nil || value == "" || flag.Changed || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		if err = cmd.Flags().Set(flag.Name, value); err != nil {
			err = usageErrorf("%s: %w", variable, err)
		}
	})
	if err != nil {
		return err
	}
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return usageErrorf("%w", err)
	}
	return nil
}

// markUsageErrors makes wrong arguments and unknown subcommands, at any depth,
// exit with exitUsage. Cobra would answer the latter with help and success.
func markUsageErrors(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		markUsageErrors(sub)
	}
	if !cmd.Runnable() {
		cmd.Args, cmd.SuggestionsMinimumDistance = refuseSubcommand, 2
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		return
	}
	check := cmd.Args
	if check == nil {
		check = cobra.NoArgs
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return usageErrorf("%w\nUsage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

func refuseSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
		return usageErrorf("unknown command %q; did you mean %q?", args[0], similar[0])
	}
	return usageErrorf("unknown command %q", args[0])
}
