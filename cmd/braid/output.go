package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/render"
)

// output is the -o flag.
type output struct{ format *choice }

func outputFlag(cmd *cobra.Command) output {
	return output{choiceFlag(cmd, "output", "o", "how to print results", "text", "json")}
}

func (o output) json() bool { return o.format.value == "json" }

// print writes value as JSON, or lets text lay it out for people.
func (o output) print(cmd *cobra.Command, value any, text func(*render.Table)) error {
	if o.json() {
		return render.JSON(cmd.OutOrStdout(), value)
	}
	return render.Write(cmd.OutOrStdout(), text)
}

// report prints a result that takes one line.
func (o output) report(cmd *cobra.Command, value any, format string, args ...any) error {
	return o.print(cmd, value, func(t *render.Table) { t.Row(fmt.Sprintf(format, args...)) })
}
