package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

// runMainJob takes records through a cluster, and checks that they come out.
func runMainJob(t *testing.T, braid proc.Braid) {
	t.Helper()
	const records = "first\n\nthird, after an empty one\n"
	braid.Must("topic", "create", "main-job")
	braid.MustPipe(strings.NewReader(records), "produce", "main-job")
	require.Equal(t, records, braid.Must("consume", "main-job"))
}

func TestDevPrintsCommandsThatWorkAndKeepsItsData(t *testing.T) {
	braid := proc.Build(t)
	dev := braid.Dev()

	suggested := regexp.MustCompile(`(?m)^  (.+)$`).FindAllStringSubmatch(dev.Log(), -1)
	require.Len(t, suggested, 4)
	for _, line := range suggested {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", line[1]).CombinedOutput()
		require.NoError(t, err, "%s: %s", line[1], out)
	}
	require.Equal(t, 3, strings.Count(braid.At(dev).Must("cluster", "members"), "replication"))

	require.Zero(t, dev.Stop())
	require.NotRegexp(t, "WARN|ERROR", dev.Log())
	dev.Start().AwaitReady()
	require.Equal(t, "hello\n", braid.At(dev).Must("consume", "orders"))
}

func TestAClosedPipeEndsAConsumerQuietly(t *testing.T) {
	braid := proc.Build(t)
	braid = braid.At(braid.Dev("--nodes", "1"))
	runMainJob(t, braid)

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	var stderr strings.Builder
	consume := braid.Command("consume", "main-job", "--follow")
	consume.Stdout, consume.Stderr = writer, &stderr
	require.NoError(t, consume.Run())
	require.Empty(t, stderr.String())
}

func TestTheReleaseArchiveRunsOutsideTheCheckout(t *testing.T) {
	dist := t.TempDir()
	platform := run(t, "", "go", "env", "GOOS") + "/" + run(t, "", "go", "env", "GOARCH")
	// With -trimpath, every dependency would be compiled a second time.
	run(t, proc.Root(t), "make", "release", "VERSION=test", "DIST="+dist, "PLATFORMS="+platform, "RELEASE_FLAGS=")

	name := "braid-test-" + strings.ReplaceAll(platform, "/", "-")
	require.Contains(t, run(t, dist, "cat", "SHA256SUMS"), name+".tar.gz")
	run(t, dist, "tar", "-xzf", name+".tar.gz")
	require.FileExists(t, filepath.Join(dist, name, "docs", "security.md"))
	braid := proc.Installed(t, filepath.Join(dist, name, "braid"))
	runMainJob(t, braid.At(braid.Dev()))
}

func TestGoInstallFromACloneRunsOutsideTheCheckout(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	run(t, "", "git", "clone", "--quiet", "--depth", "1", "file://"+proc.Root(t), clone)
	commit := run(t, clone, "git", "describe", "--tags", "--always", "--abbrev=12")
	run(t, clone, "env", "GOBIN="+bin, "go", "install", "-buildvcs=true", "./cmd/braid")
	require.NoError(t, os.RemoveAll(clone))

	braid := proc.Installed(t, filepath.Join(bin, "braid"))
	require.Contains(t, braid.Must("--version"), commit)
	braid = braid.At(braid.Dev())
	require.Equal(t, 3, strings.Count(braid.Must("cluster", "members"), commit))
	runMainJob(t, braid)
}

// run runs a program that has to succeed, and returns its trimmed output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s: %s%s", cmd, out, &stderr)
	return strings.TrimSpace(string(out))
}
