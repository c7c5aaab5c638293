package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/lines"
	"github.com/braid/braid/pkg/client"
)

func (f *consumeFlags) consumeGroup(cmd *cobra.Command, c *client.Client, topic string, format lines.Format) error {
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
	err = lines.ConsumeGroup(cmd.Context(), member, cmd.OutOrStdout(), format, f.max, func(err error) { printError(cmd.ErrOrStderr(), err) })
	if f.follow && errors.Is(err, context.Canceled) {
		err = nil // Ctrl-C is how following ends
	}
	return errors.Join(err, member.Close())
}
