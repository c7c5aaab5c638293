package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

// requireRefused checks that a command failed and said each of the given things.
func requireRefused(t *testing.T, result proc.Result, says ...string) {
	t.Helper()
	require.NotZero(t, result.Code, result.Stdout)
	for _, pattern := range says {
		require.Regexp(t, pattern, result.Stderr)
	}
	t.Log(result.Stderr)
}

func TestMistakesOfClientsNameCauseAndRemedyAndLoseNothing(t *testing.T) {
	braid := proc.Build(t)
	braid = braid.At(braid.Dev())
	braid.Must("topic", "create", "orders")
	braid.MustPipe(strings.NewReader("kept\n"), "produce", "orders")

	requireRefused(t, braid.Run("consume", "ordres"), `"ordres"`, "braid topic create")
	requireRefused(t, braid.Pipe(strings.NewReader("x\n"), "produce", "ordres"), `"ordres"`, "braid topic create")
	requireRefused(t, braid.Run("topic", "create", "no spaces"), `"no spaces"`, "letters, digits")
	requireRefused(t, braid.Run("consume", "orders", "--cursor", "garbled"), "cursor")
	requireRefused(t, braid.Pipe(strings.NewReader(strings.Repeat("x", 20<<20)), "produce", "orders"), "line 1", "8 MiB", "split it")
	requireRefused(t, braid.Run("topic", "delete", "orders"), "--yes")
	requireRefused(t, braid.Run("topic", "list", "--addr", proc.FreeAddr(t)), "connection refused", "--addr")

	require.Equal(t, "kept\n", braid.Must("consume", "orders"))
}

func TestMistakesOfOperatorsNameCauseAndRemedyAndLoseNothing(t *testing.T) {
	braid := proc.Build(t)
	node := braid.Node("n1")
	require.NoError(t, os.MkdirAll(filepath.Join(node.Dir, "lost+found"), 0o700))
	braid = braid.At(node.Start().AwaitLive())
	requireRefused(t, braid.Run("topic", "create", "orders"), "braid cluster init")
	braid.Must("cluster", "init", "--replicas", "1")
	node.AwaitReady()
	runMainJob(t, braid)

	serve := func(name, dir, addr string) proc.Result {
		return braid.Run("serve", "--name", name, "--data", dir, "--listen", addr)
	}
	foreign, unused := t.TempDir(), filepath.Join(t.TempDir(), "unused")
	require.NoError(t, os.WriteFile(filepath.Join(foreign, "thesis.tex"), nil, 0o600))

	requireRefused(t, serve("n1", node.Dir, proc.FreeAddr(t)), "locked by another", "--data")
	requireRefused(t, serve("n2", foreign, proc.FreeAddr(t)), "thesis.tex", "--data")
	requireRefused(t, braid.Run("dev", "--data", foreign, "--listen", proc.FreeAddr(t)), "thesis.tex", "--data")
	requireRefused(t, serve("n2", unused, node.Addr), "already in use", "--listen")
	require.NoDirExists(t, unused)
	left, err := os.ReadDir(foreign)
	require.NoError(t, err)
	require.Len(t, left, 1)

	require.Zero(t, node.Stop())
	requireRefused(t, serve("n2", node.Dir, node.Addr), "--name n1")
	node.Start().AwaitReady()
	require.Contains(t, braid.Must("consume", "main-job"), "first")
}

func TestMistakesInTheCommandLineExitWith2(t *testing.T) {
	braid := proc.Build(t)
	for want, result := range map[string]proc.Result{
		`did you mean "create"`: braid.Run("topic", "craete"),
		"unknown flag":          braid.Run("dev", "--nodse", "3"),
		"Usage: braid consume":  braid.Run("consume"),
		"BRAID_OUTPUT":          braid.With("BRAID_OUTPUT=yaml").Run("topic", "list"),
		"--name and --data":     braid.Run("serve"),
		`or '\*' for all`:       braid.Run("token", "create", "alice", "--admin", ""),
	} {
		requireRefused(t, result, want, "--help")
		require.Equal(t, 2, result.Code)
	}
}
