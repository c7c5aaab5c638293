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

// Only the port and GOBIN differ from what a user has.
func TestTheREADMERunsFromTopToBottom(t *testing.T) {
	root := proc.Root(t)
	page, err := os.ReadFile(filepath.Join(root, "README.md"))
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?ms)^```sh\n(.*?)^```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, blocks, 2, "one for each terminal")

	// `go run` would not pass on the signal that ends a test's process.
	command, found := strings.CutPrefix(blocks[0][1], "go run ./cmd/braid ")
	require.True(t, found)
	dev := proc.NewProcess(t, proc.Build(t).Binary, "dev")
	dev.Args, dev.Env = strings.Fields(command), []string{"BRAID_LISTEN=" + dev.Addr}
	dev.Start().AwaitLog("Braid is ready")

	bin := t.TempDir()
	shell := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", strings.ReplaceAll(blocks[1][1], "127.0.0.1:7400", dev.Addr))
	shell.Dir = root
	shell.Env = proc.Environment("BRAID_ADDR="+dev.Addr, "GOBIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"))
	out, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", out)

	require.Contains(t, string(out), "paid\nshipped\n")
	require.Len(t, regexp.MustCompile(`"keyText": ?"order-42"`).FindAll(out, -1), 4, "two records for the group, and two for curl:\n%s", out)
	console, err := dev.Get("/")
	require.NoError(t, err)
	require.Contains(t, console, "<title>Braid")
}
