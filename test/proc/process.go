package proc

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// logTailLines is how much of each log a failed test shows.
const logTailLines = 60

// Process is a server that can be killed, paused and started again. Use it from
// the test's own goroutine.
type Process struct {
	Name string
	// Addr is the host and port that it listens on.
	Addr string
	// Dir is its data directory.
	Dir string
	// Args and Env apply from the next Start.
	Args, Env []string
	// TLS, when set, is how Get reaches it.
	TLS *tls.Config

	t      testing.TB
	binary string
	log    string
	cmd    *exec.Cmd
	exited chan struct{}
}

// NewProcess prepares a server with a free address and a data directory that
// does not exist yet. Set its Args, and Start it.
func NewProcess(t testing.TB, binary, name string) *Process {
	t.Helper()
	dir := t.TempDir()
	p := &Process{Name: name, Addr: FreeAddr(t), Dir: filepath.Join(dir, "data"), t: t, binary: binary, log: filepath.Join(dir, "log")}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() && p.cmd != nil {
			lines := strings.Split(p.Log(), "\n")
			t.Logf("the log of %s ends:\n%s", name, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
		}
	})
	return p
}

// Start starts the process, and does not wait for it to listen.
func (p *Process) Start() *Process {
	p.t.Helper()
	require.False(p.t, p.Running(), "%s is running already", p.Name)
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(p.t, err)
	defer log.Close()

	cmd, exited := exec.Command(p.binary, p.Args...), make(chan struct{})
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = filepath.Dir(p.log), Environment(p.Env...), log, log
	cmd.SysProcAttr = endWithParent()
	require.NoError(p.t, cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Wait reports the exit code
	}()
	return p
}

// Running reports whether the process has been started and has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Kill sends SIGKILL, if the process is running, and waits for it to exit.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.cmd.Process.Kill() // it may have just exited
		<-p.exited
	}
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	return p.Wait()
}

// Restart kills the process and starts it again on the same data and address.
func (p *Process) Restart() *Process {
	p.t.Helper()
	p.Kill()
	return p.Start()
}

// Pause freezes the process with SIGSTOP.
func (p *Process) Pause() { p.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() { p.signal(syscall.SIGCONT) }

func (p *Process) signal(signal syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal), "signal %s", p.Name)
}

// Wait waits for the process to exit, and returns its exit code.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		require.FailNow(p.t, p.Name+" did not exit")
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns all that the process has printed, over all its starts.
func (p *Process) Log() string {
	p.t.Helper()
	data, err := os.ReadFile(p.log)
	require.NoError(p.t, err)
	return string(data)
}

// AwaitLog waits until the log holds text.
func (p *Process) AwaitLog(text string) *Process {
	p.t.Helper()
	return p.await(fmt.Sprintf("log %q", text), func() error {
		if !strings.Contains(p.Log(), text) {
			return os.ErrNotExist
		}
		return nil
	})
}

// AwaitLive waits until the process answers on its port.
func (p *Process) AwaitLive() *Process {
	p.t.Helper()
	return p.await("listen", func() error { _, err := p.Get("/livez"); return err })
}

// AwaitReady waits until the process says that it is ready.
func (p *Process) AwaitReady() *Process {
	p.t.Helper()
	return p.await("be ready", func() error { _, err := p.Get("/readyz"); return err })
}

func (p *Process) await(what string, check func() error) *Process {
	p.t.Helper()
	Await(p.t, p.Name+" to "+what, func() error {
		require.True(p.t, p.Running(), "%s has exited", p.Name)
		return check()
	})
	return p
}

// Get returns the body of a page, or an error unless its status is 200.
func (p *Process) Get(path string) (string, error) {
	url := "http://" + p.Addr + path
	if p.TLS != nil {
		url = "https://" + p.Addr + path
	}
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{TLSClientConfig: p.TLS, DisableKeepAlives: true}}
	reply, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", reply.Status, body)
	}
	return string(body), err
}
