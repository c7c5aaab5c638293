package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	// invocation finds the words after "braid", up to whatever the shell would end them at.
	invocation = regexp.MustCompile("(?m)(?:^ *|[|&$] |[(`]|^bin/|\\.\\./bin/)braid ([a-z][^\n|&<#)`]*)")
	flagName   = regexp.MustCompile(`(?:^|[ \[])--([a-z-]+)`)
)

// leaves lists the commands that do something, apart from Cobra's own.
func leaves(cmd *cobra.Command) (found []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.Name() != "completion" {
			found = append(found, leaves(sub)...)
		}
	}
	if !cmd.HasSubCommands() {
		found = append(found, cmd)
	}
	return found
}

func TestEveryCommandHasAnExampleThatItAccepts(t *testing.T) {
	for _, leaf := range leaves(rootCommand()) {
		assert.Contains(t, leaf.Example, leaf.CommandPath())
		for _, match := range invocation.FindAllStringSubmatch(leaf.Example, -1) {
			cmd, args, err := rootCommand().Find(strings.Fields(strings.ReplaceAll(match[1], "'", "")))
			require.NoError(t, err, match[1])
			require.NoError(t, cmd.ParseFlags(args), match[1])
			assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), match[1])
			assert.NoError(t, cmd.ValidateFlagGroups(), match[1])
		}
	}
}

func TestEveryCommandCanPrintJSON(t *testing.T) {
	for _, cmd := range leaves(rootCommand()) {
		flag := "output"
		if cmd.Name() == "serve" { // it has a log, and no result
			flag = "log-format"
		}
		assert.NoError(t, cmd.ParseFlags([]string{"--" + flag, "json"}), cmd.CommandPath())
	}
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	root, named := rootCommand(), 0
	root.InitDefaultHelpCmd()
	for _, path := range append(pages, "../../README.md") {
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(string(page), "\\\n", ""), -1) {
			named++
			cmd, args, err := root.Find(strings.Fields(strings.TrimSuffix(match[1], "…")))
			require.NoError(t, err)
			assert.False(t, cmd.HasSubCommands() && len(args) > 0, "%s: no command is called: braid %s", path, match[1])
			for _, flag := range flagName.FindAllStringSubmatch(match[1], -1) {
				assert.NotNil(t, cmd.Flag(flag[1]), "%s: there is no --%s in: braid %s", path, flag[1], match[1])
			}
		}
	}
	require.Positive(t, named)
}
