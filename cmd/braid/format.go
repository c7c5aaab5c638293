package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/lines"
)

// formatFlags say how a line holds a record.
type formatFlags struct {
	name      *choice
	separator *string
}

func addFormatFlags(cmd *cobra.Command) formatFlags {
	return formatFlags{
		choiceFlag(cmd, "format", "", "lines: a line is a value; json: a line is a whole record", "lines", "json"),
		cmd.Flags().String("key-separator", "", "in the lines format, the `text` between a line's key and its value"),
	}
}

func (f formatFlags) format() (lines.Format, error) {
	switch {
	case strings.Contains(*f.separator, "\n"):
		return nil, usageErrorf("--key-separator cannot hold a line feed")
	case f.name.value == "lines":
		return lines.Raw{Separator: []byte(*f.separator)}, nil
	case *f.separator != "":
		return nil, usageErrorf("--key-separator is for the lines format; in JSON a key has its own field")
	}
	return lines.JSON{}, nil
}
