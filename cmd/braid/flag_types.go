package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/plain"
	"github.com/braid/braid/internal/render"
	"github.com/braid/braid/pkg/client"
)

// age is a duration flag that also takes whole days.
type age time.Duration

func (a *age) Type() string { return "duration" }

func (a *age) String() string {
	if *a == 0 {
		return "0"
	}
	return render.Age(time.Duration(*a))
}

func (a *age) Set(text string) error {
	d, err := time.ParseDuration(text)
	if count, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		d = time.Duration(days) * render.Day
	}
	if err != nil || d < 0 {
		return errors.New("want a duration such as 90m, 36h or 7d")
	}
	*a = age(d)
	return nil
}

// byteSize is a flag that takes a size with or without a unit.
type byteSize uint64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return humanize.Bytes(uint64(*b))
}

func (b *byteSize) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil {
		return errors.New("want a size such as 1048576, 500MB or 2TiB")
	}
	*b = byteSize(size)
	return nil
}

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	allowed []string
}

// choiceFlag adds a flag that cmd's subcommands inherit. The first of the
// allowed words is its default.
func choiceFlag(cmd *cobra.Command, name, shorthand, usage string, allowed ...string) *choice {
	c := &choice{allowed[0], allowed}
	cmd.PersistentFlags().VarP(c, name, shorthand, usage)
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return c
}

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// parsePosition reads a place in a topic as the API does, and also takes days.
func parsePosition(text string) (client.Position, error) {
	var ago age
	if ago.Set(text) == nil {
		text = time.Duration(ago).String()
	}
	return plain.ParseFrom(text, time.Now())
}
