package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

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
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

// output is the -o flag.
type output struct{ format *choice }

func outputFlag(cmd *cobra.Command) output {
	return output{choiceFlag(cmd, "output", "o", "how to print results", "text", "json")}
}

func (o output) json() bool { return o.format.value == "json" }

// print writes value as JSON, or lets text lay it out for people.
func (o output) print(cmd *cobra.Command, value any, text func(*table)) error {
	if o.json() {
		return printJSON(cmd.OutOrStdout(), value)
	}
	// The buffer keeps the first write error for Flush.
	buffer := bufio.NewWriter(cmd.OutOrStdout())
	t := &table{tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)}
	text(t)
	t.w.Flush()
	return buffer.Flush()
}

// printJSON writes messages as the API does, but with their zero fields.
func printJSON(w io.Writer, value any) error {
	if message, ok := value.(proto.Message); ok {
		data, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
		if err != nil {
			return err
		}
		value = json.RawMessage(data)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table aligns consecutive rows in columns.
type table struct{ w *tabwriter.Writer }

// row writes one row. A cell with control characters is quoted, so that names
// and attributes can neither break the table nor drive the terminal.
func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = fmt.Sprint(cell)
		if strings.ContainsFunc(texts[i], unicode.IsControl) {
			texts[i] = strconv.Quote(texts[i])
		}
	}
	fmt.Fprintln(t.w, strings.Join(texts, "\t"))
}

// line writes a line of prose, which also ends the rows above it.
func (t *table) line(format string, args ...any) { fmt.Fprintf(t.w, format+"\n", args...) }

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

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
