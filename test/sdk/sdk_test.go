//go:build sdk

// Package sdk_test uses Braid as a program in another language does: through the
// packages in dist/sdk, installed outside the checkout, and through the commands
// in the docs. `make test-sdk` builds the packages and puts the tools on PATH.
package sdk_test

import (
	"context"
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/test/proc"
)

// shell runs a script in dir that has to succeed, and returns its output.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*proc.Patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = dir, append(os.Environ(), env...), &stderr, time.Second
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", script, out, &stderr)
	return string(out)
}

func TestTheInstalledPackagesWork(t *testing.T) {
	for _, sdk := range []struct{ name, install, command string }{{
		name: "typescript",
		// tsc checks the types that the package ships.
		install: `cp "$ROOT"/{sdk/typescript/examples,bench/sdk,test/sdk/testdata}/*.ts .
			echo '{"type": "module"}' > package.json
			npm install --prefer-offline --no-audit --no-fund "$ROOT"/dist/sdk/*.tgz
			"$ROOT"/node_modules/.bin/tsc --noEmit --strict --skipLibCheck --module nodenext --typeRoots "$ROOT"/node_modules/@types --types node *.ts`,
		command: "exec node PROGRAM.ts",
	}, {
		name: "python",
		// With no index, pip fails unless the tools' gRPC meets the wheel's requirements.
		install: `cp "$ROOT"/{sdk/python/examples,bench/sdk,test/sdk/testdata}/*.py .
			python -m venv --system-site-packages --without-pip venv
			venv/bin/python -m pip install --no-index "$ROOT"/dist/sdk/*.whl`,
		command: "exec venv/bin/python PROGRAM.py",
	}} {
		t.Run(sdk.name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			shell(t, dir, sdk.install, "ROOT="+proc.Root(t))
			program := func(name string) string { return strings.Replace(sdk.command, "PROGRAM", name, 1) }

			t.Run("examples", func(t *testing.T) {
				braid := proc.Build(t)
				dev := braid.Dev()
				run := func(name string) string { return shell(t, dir, program(name), "BRAID_ADDR="+dev.Addr) }

				require.Regexp(t, `^(member \S+ is ALIVE\n){3}the ring has 8 vnodes\nthe plan has 0 moves\n$`, run("cluster"))
				require.Equal(t, "stored 3 records\n", run("produce"))
				require.Equal(t, "order-1 placed\norder-1 paid\norder-1 shipped\n", run("consume"))

				braid.At(dev).MustPipe(strings.NewReader("a\nb\nc\n"), "produce", "orders")
				require.Equal(t, []string{"a", "b", "c"}, strings.Fields(run("consume")), "the group goes on after its commit")
				require.Equal(t, "stored 3 records\n", run("produce"), "the topic may exist")

				lines := strings.Repeat(strings.Repeat("x", 1000)+"\n", 2500)
				require.NoError(t, os.WriteFile(filepath.Join(dir, "lines"), []byte(lines), 0o644))
				braid.At(dev).Must("topic", "create", "bulk")
				for _, direction := range []string{"produce", "consume"} {
					require.Regexp(t, `^[\d.]+m?s\n$`, shell(t, dir, program("throughput")+" "+direction+" "+dev.Addr+" bulk 1000 2500 < lines"))
				}
				require.Equal(t, lines, braid.At(dev).Must("consume", "bulk"))
			})
			t.Run("edges", func(t *testing.T) {
				_, env := securedCluster(t, dir)
				require.Equal(t, "fetched 4193280 8388608\nreason UNKNOWN_TOPIC\ncode unauthenticated\n",
					shell(t, dir, program("edges"), env...))
			})
		})
	}
}

// securedCluster starts one node with TLS, whose material it puts in dir. It also
// returns the variables of an administrator.
func securedCluster(t *testing.T, dir string) (*proc.Process, []string) {
	t.Helper()
	braid, certs := proc.Build(t), filepath.Join(dir, "braid-certs")
	braid.Must("certs", "--dir", certs, "127.0.0.1")
	token := braid.Must("token", "create", "alice", "--admin", "*", "--key", filepath.Join(certs, pki.SigningKeyFile))
	authority := filepath.Join(certs, pki.AuthorityFile)
	roots, err := pki.ReadAuthorities(authority)
	require.NoError(t, err)

	node := braid.Node("n1", "--certs", filepath.Join(certs, "127.0.0.1"))
	node.TLS = &tls.Config{RootCAs: roots}
	node.Start().AwaitLive()
	env := []string{"BRAID_ADDR=" + node.Addr, "BRAID_TLS_CA=" + authority, "BRAID_TOKEN=" + strings.TrimSpace(token)}
	braid.With(env...).Must("cluster", "init", "--replicas", "1")
	node.AwaitReady()
	return node, env
}
