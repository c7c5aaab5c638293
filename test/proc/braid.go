package proc

import (
	"context"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Braid runs the commands of one braid binary.
type Braid struct {
	Binary string
	// Env is added to the environment of client commands.
	Env []string

	t testing.TB
}

// Build returns the braid of this repository.
func Build(t testing.TB) Braid {
	t.Helper()
	binary, err := braidBinary()
	require.NoError(t, err)
	return Installed(t, binary)
}

// Installed returns the braid at a path.
func Installed(t testing.TB, binary string) Braid { return Braid{Binary: binary, t: t} }

// At returns a Braid whose client commands call the given nodes.
func (b Braid) At(nodes ...*Process) Braid {
	var addrs []string
	for _, node := range nodes {
		addrs = append(addrs, node.Addr)
	}
	return b.With("BRAID_ADDR=" + strings.Join(addrs, ","))
}

// With returns a Braid whose client commands have further variables.
func (b Braid) With(env ...string) Braid {
	b.Env = slices.Concat(b.Env, env)
	return b
}

// Node prepares `braid serve` with its own name, data and address, and flags.
func (b Braid) Node(name string, flags ...string) *Process {
	b.t.Helper()
	p := NewProcess(b.t, b.Binary, name)
	p.Args = append([]string{"serve", "--name", name, "--data", p.Dir, "--listen", p.Addr}, flags...)
	return p
}

// Serve starts a Node and waits until it listens.
func (b Braid) Serve(name string, flags ...string) *Process {
	b.t.Helper()
	return b.Node(name, flags...).Start().AwaitLive()
}

// Cluster starts and forms a cluster of nodes n1, n2 and so on, all with flags.
// The first embeds etcd and hosts the control plane.
func (b Braid) Cluster(count int, flags ...string) []*Process {
	b.t.Helper()
	nodes := []*Process{b.Serve("n1", flags...)}
	for i := 2; i <= count; i++ {
		nodes = append(nodes, b.Serve("n"+strconv.Itoa(i), append([]string{"--join", nodes[0].Addr}, flags...)...))
	}
	b.At(nodes[0]).Must("cluster", "init", "--replicas", strconv.Itoa(min(count, 3)))
	for _, node := range nodes {
		node.AwaitReady()
	}
	return nodes
}

// Dev starts `braid dev` and waits until it says that it is ready.
func (b Braid) Dev(flags ...string) *Process {
	b.t.Helper()
	p := NewProcess(b.t, b.Binary, "dev")
	p.Args = append([]string{"dev", "--data", p.Dir, "--listen", p.Addr}, flags...)
	return p.Start().AwaitLog("Braid is ready")
}

// Etcd prepares an etcd process of one member, whose URL is "http://" + Addr.
func Etcd(t testing.TB) *Process {
	t.Helper()
	binary, err := etcdBinary()
	require.NoError(t, err)
	p := NewProcess(t, binary, "etcd")
	peers := "http://" + FreeAddr(t)
	p.Args = []string{
		"--data-dir", p.Dir, "--log-level", "error", "--heartbeat-interval", "20", "--election-timeout", "100",
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default=" + peers,
		"--listen-client-urls", "http://" + p.Addr, "--advertise-client-urls", "http://" + p.Addr,
	}
	return p
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a client command that is killed with its test.
func (b Braid) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(b.t.Context(), 5*Patience)
	b.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, b.Binary, args...)
	cmd.Env, cmd.SysProcAttr = Environment(b.Env...), endWithParent()
	return cmd
}

// Pipe runs a client command that reads stdin.
func (b Braid) Pipe(stdin io.Reader, args ...string) Result {
	b.t.Helper()
	var stdout, stderr strings.Builder
	cmd := b.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(b.t, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a client command with no input.
func (b Braid) Run(args ...string) Result {
	b.t.Helper()
	return b.Pipe(nil, args...)
}

// Must runs a client command that has to succeed, and returns its output.
func (b Braid) Must(args ...string) string {
	b.t.Helper()
	return b.MustPipe(nil, args...)
}

// MustPipe is Must for a command that reads stdin.
func (b Braid) MustPipe(stdin io.Reader, args ...string) string {
	b.t.Helper()
	result := b.Pipe(stdin, args...)
	require.Zero(b.t, result.Code, "braid %s: %s", strings.Join(args, " "), result.Stderr)
	return result.Stdout
}
