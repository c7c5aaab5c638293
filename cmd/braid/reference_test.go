package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite docs/cli.md")

func TestTheReferenceHasEveryCommandAndFlag(t *testing.T) {
	const (
		path   = "../../docs/cli.md"
		marker = "<!-- The rest is written by: go test ./cmd/braid -update -->\n"
	)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	introduction, _, found := strings.Cut(string(page), marker)
	require.True(t, found)

	want := introduction + marker + reference(rootCommand())
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		return
	}
	require.Equal(t, want, string(page), "run: go test ./cmd/braid -update")
}

// reference gives one table for the flags that client commands share, and one for each command of root.
func reference(root *cobra.Command) string {
	client := &cobra.Command{}
	remoteFlags(client)
	shared := flagRows(client, "")

	rows := slices.Concat([]string{"", "## Client flags", "", "| Flag | Meaning | Default |", "|---|---|---|"}, shared)
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			continue
		}
		rows = append(rows, "", "## braid "+cmd.Name(), "", "| Command or flag | Meaning | Default |", "|---|---|---|")
		rows = append(rows, commandRows(cmd, shared)...)
	}
	return strings.Join(rows, "\n") + "\n"
}

func commandRows(cmd *cobra.Command, shared []string) []string {
	const indent = "&emsp;"
	use := strings.TrimPrefix(cmd.Parent().CommandPath()+" "+cmd.Use, "braid ")
	rows := []string{row("**`"+use+"`**", cmd.Short, "")}
	own, all := flagRows(cmd, indent), flagRows(cmd, "")
	if !slices.ContainsFunc(shared, func(row string) bool { return !slices.Contains(all, row) }) {
		rows = append(rows, row(indent+"[Client flags](#client-flags)", "", ""))
		own = slices.DeleteFunc(own, func(row string) bool { return slices.Contains(shared, strings.Replace(row, indent, "", 1)) })
	}
	rows = append(rows, own...)
	for _, sub := range cmd.Commands() {
		rows = append(rows, commandRows(sub, shared)...)
	}
	return rows
}

// flagRows lists the flags that cmd itself defines.
func flagRows(cmd *cobra.Command, indent string) (rows []string) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		argument, usage := pflag.UnquoteUsage(f)
		name := strings.TrimSpace("--" + f.Name + " " + argument)
		if f.Shorthand != "" {
			name = "-" + f.Shorthand + ", " + name
		}
		preset := strings.Trim(f.DefValue, "[]")
		if slices.Contains([]string{"false", "0", "0s"}, preset) {
			preset = ""
		}
		rows = append(rows, row(indent+"`"+name+"`", usage, preset))
	})
	return rows
}

func row(name, meaning, preset string) string {
	escape := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| %s | %s | %s |", escape(name), escape(meaning), preset)
}
