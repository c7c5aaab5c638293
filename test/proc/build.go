// Package proc runs real braid and etcd processes for tests, on free loopback
// ports, with their data and logs in the test's temporary directory.
//
// It signals only processes that it started, and ends them with their test.
package proc

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait. It is generous, because no test measures speed.
const Patience = 60 * time.Second

// Each program is built at most once for a package's tests.
var (
	root = sync.OnceValues(func() (string, error) {
		out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/braid/braid").Output()
		return strings.TrimSpace(string(out)), err
	})
	braidBinary = sync.OnceValues(func() (string, error) { return build("braid", "./cmd/braid") })
	etcdBinary  = sync.OnceValues(func() (string, error) { return build("etcd", "go.etcd.io/etcd/server/v3") })
)

// build keeps a binary per test package under bin/. Packages are tested at the
// same time, and a binary that is up to date is not linked again.
func build(name, pkg string) (string, error) {
	dir, err := root()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "bin", filepath.Base(os.Args[0]), name)
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, pkg)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return path, nil
}

// Root returns the directory of the repository.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := root()
	require.NoError(t, err)
	return dir
}

// FreeAddr returns a loopback address that nothing listens on. Its port lies
// below those that the kernel gives to outgoing connections, so it stays free
// while its process restarts.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 100 {
		addr := net.JoinHostPort("127.0.0.1", strconv.Itoa(10_000+rand.IntN(22_000)))
		if _, taken := handedOut.LoadOrStore(addr, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", addr); err == nil {
			require.NoError(t, listener.Close())
			return addr
		}
	}
	require.FailNow(t, "found no free port")
	return ""
}

// handedOut keeps a stopped process's port from going to another.
var handedOut sync.Map

// Await polls check until it returns nil, and fails the test with its last
// error after Patience.
func Await(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			require.FailNow(t, "gave up waiting for "+what, err.Error())
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Environment is the test's own, less the settings of whoever runs it, and more.
func Environment(more ...string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "BRAID_") || strings.HasPrefix(variable, "OTEL_") || strings.HasPrefix(variable, "ETCD_")
	}), more...)
}
