package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// confirmation is the --yes flag of a command that destroys data.
type confirmation struct{ yes *bool }

func confirmFlag(cmd *cobra.Command) confirmation {
	return confirmation{cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")}
}

// ask returns nil once the user has agreed to an action, which is worded like
// `Delete topic "orders" and all its records`.
func (c confirmation) ask(cmd *cobra.Command, action string) error {
	if *c.yes {
		return nil
	}
	if !isTerminal(cmd.InOrStdin()) {
		return usageErrorf("%s? There is no terminal to ask on: pass --yes to confirm", action)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s? [y/N] ", action)
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // no answer means no
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case <-cmd.Context().Done():
		return context.Canceled
	case answer := <-answered:
		if answer != "y" && answer != "yes" {
			return errors.New("not confirmed; nothing was changed")
		}
		return nil
	}
}
