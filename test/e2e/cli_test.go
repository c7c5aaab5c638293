package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

// started is a client command that runs beside its test, with an input that stays open.
type started struct {
	*exec.Cmd
	t      *testing.T
	in     io.Writer
	stderr string
}

func start(t *testing.T, braid proc.Braid, args ...string) started {
	t.Helper()
	s := started{Cmd: braid.Command(args...), t: t, stderr: filepath.Join(t.TempDir(), "stderr")}
	file, err := os.Create(s.stderr)
	require.NoError(t, err)
	defer file.Close()
	s.Stderr = file
	s.in, err = s.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	return s
}

func (s started) said() string {
	data, err := os.ReadFile(s.stderr)
	require.NoError(s.t, err)
	return string(data)
}

// end sends a signal, if there is one, and returns the exit code.
func (s started) end(signal os.Signal) int {
	if signal != nil {
		require.NoError(s.t, s.Process.Signal(signal))
	}
	_ = s.Wait() // the exit code tells
	return s.ProcessState.ExitCode()
}

func awaitText(t *testing.T, want string, text func() string) {
	t.Helper()
	proc.Await(t, want, func() error {
		if got := text(); !strings.Contains(got, want) {
			return fmt.Errorf("got %q", got)
		}
		return nil
	})
}

func TestTheCommandLineServesPeopleAndScripts(t *testing.T) {
	build := proc.Build(t)
	dev := build.Dev("--nodes", "1")
	braid := build.At(dev)
	braid.Must("topic", "create", "orders")
	const record = `{"headers":[{"value":"AP8=","name":"h"}],"value":"/woA","key":"gA==","timestamp":"2024-01-02T03:04:05.000000006Z"}`
	braid.MustPipe(strings.NewReader(record), "produce", "orders", "--format", "json")
	braid.Must("group", "reset", "orders", "billing", "--to", "7d")

	t.Run("results are JSON when asked", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "backup")
		for _, command := range []string{
			"version", "ready", "bench --records 10", "produce orders", "consume orders",
			"topic create scratch", "topic list", "topic describe orders", "topic describe orders --segment 1",
			"topic update scratch --max-ranges 4", "topic split scratch", "topic merge scratch", "topic export scratch " + file,
			"topic delete scratch --yes", "topic import scratch " + file,
			"group list", "group describe orders billing", "group reset orders audit --to start",
			"group skip orders audit --yes", "group delete orders audit --yes",
			"cluster init", "cluster status --wait 1m", "cluster members", "cluster ring", "cluster plan", "cluster apply", "cluster pause",
			"cluster resume", "cluster policy", "cluster attr n1 disk=ssd", "cluster reshard --vnodes 8", "cluster drain n1 --cancel",
			"cluster verify", "cluster adopt", "cluster recover --dry-run",
		} {
			out := braid.Must(append(strings.Fields(command), "-o", "json")...)
			require.True(t, json.Valid([]byte(out)), "%s: %s", command, out)
		}
	})

	t.Run("JSON piped from consume to produce keeps binary records", func(t *testing.T) {
		braid.Must("topic", "create", "copy")
		braid.MustPipe(strings.NewReader(braid.Must("consume", "orders", "--format", "json")), "produce", "copy", "--format", "json")
		copied, _, _ := strings.Cut(braid.Must("consume", "copy", "--format", "json"), `,"range"`)
		require.JSONEq(t, record, copied+"}")
	})

	t.Run("the shell completes names from the cluster", func(t *testing.T) {
		require.Contains(t, braid.Must("completion", "bash"), "__complete")
		for typed, want := range map[string]string{
			"consume or": "orders\n:4\n", "group describe orders bi": "billing\n:4\n", "consume orders --group bi": "billing\n:4\n",
			"cluster drain n": "n1\n:4\n", "cluster recover n9 n": "n1\n:4\n", "topic export orders file": ":0\n",
		} {
			require.Equal(t, want, braid.Must(strings.Fields("__complete "+typed)...), typed)
		}
	})

	t.Run("Ctrl-C ends a producer, which says what it stored", func(t *testing.T) {
		braid.Must("topic", "create", "typed")
		produce := start(t, braid, "produce", "typed")
		fmt.Fprintln(produce.in, "one")
		awaitText(t, "one", func() string { return braid.Must("consume", "typed") })
		require.Equal(t, 130, produce.end(os.Interrupt))
		require.Regexp(t, "interrupted.*stored", produce.said())
	})

	t.Run("an interrupted import leaves nothing, and a killed one is marked", func(t *testing.T) {
		stream := braid.Must("topic", "export", "orders")
		stall := func() started {
			importing := start(t, braid, "topic", "import", "restored")
			fmt.Fprint(importing.in, stream[:len(stream)-1])
			awaitText(t, "part of an import", func() string { return braid.Must("topic", "list", "--prefix", "restored") })
			return importing
		}
		stall().end(os.Kill)
		requireRefused(t, braid.Run("topic", "export", "restored"), "part of an import")
		requireRefused(t, braid.Pipe(strings.NewReader(stream), "topic", "import", "restored"), "already exists", "delete it")
		braid.Must("topic", "delete", "restored", "--yes")
		braid.MustPipe(strings.NewReader(stream), "topic", "import", "restored")
		require.Equal(t, braid.Must("consume", "orders"), braid.Must("consume", "restored"))
		require.Contains(t, braid.Must("topic", "list", "--prefix", "restored"), "everything")
		requireRefused(t, braid.Pipe(strings.NewReader(stream), "topic", "import", "restored"), "already exists")

		braid.Must("topic", "delete", "restored", "--yes")
		importing := stall()
		// Once a record is in, the import knows that it has made the topic.
		awaitText(t, "\xff", func() string { return braid.Must("consume", "restored") })
		require.Equal(t, 130, importing.end(os.Interrupt), importing.said())
		require.NotContains(t, braid.Must("topic", "list"), "restored")
	})

	t.Run("waiting for health outlasts a restart", func(t *testing.T) {
		require.Zero(t, dev.Stop())
		require.Equal(t, 1, braid.Run("cluster", "status").Code)
		impatient, patient := start(t, braid, "cluster", "init"), start(t, braid, "cluster", "status", "--wait", proc.Patience.String())
		awaitText(t, "trying again", impatient.said)
		require.Equal(t, 130, impatient.end(os.Interrupt))
		awaitText(t, "trying again", patient.said)
		dev.Start()
		require.Zero(t, patient.end(nil), patient.said())
	})
}
