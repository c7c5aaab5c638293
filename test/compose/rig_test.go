//go:build compose

package compose

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

// The stack's default addresses, which are free in the engine's network namespace.
const (
	seedAddr      = "127.0.0.1:7400"
	otlpURL       = "http://127.0.0.1:4318"
	jaegerURL     = "http://127.0.0.1:16686"
	prometheusURL = "http://127.0.0.1:9090"
)

// project keeps the test's containers and volumes apart from a user's.
const project = "braid-test"

// startStack brings the stack up, and deletes it when the test ends.
func startStack(t *testing.T) {
	t.Setenv("COMPOSE_PROJECT_NAME", project)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(compose(t, "logs", "--tail", "30"))
		}
		run(t, "make", "compose-clean")
	})
	t.Log(run(t, "make", "--silent", "compose-up"))
}

// hostBraid is the CLI that `make compose-up` has built, with no setting changed.
func hostBraid(t *testing.T) proc.Braid {
	return proc.Installed(t, filepath.Join(proc.Root(t), "bin", "braid"))
}

// run runs a command that has to succeed in the repository's root, and returns its output.
func run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = proc.Root(t), &stdout, &stderr
	require.NoError(t, cmd.Run(), "%s\n%s%s", cmd, &stdout, &stderr)
	return stdout.String()
}

func compose(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, "docker", append([]string{"compose", "--file", "deploy/compose/compose.yaml"}, args...)...)
}

func getJSON(url string, into any) error {
	reply, err := (&http.Client{Timeout: proc.Patience}).Get(url)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(reply.Body) // only adds to the status
		return fmt.Errorf("%s: %s: %s", url, reply.Status, body)
	}
	return json.NewDecoder(reply.Body).Decode(into)
}
