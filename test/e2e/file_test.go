package e2e

import (
	"crypto/sha256"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

const largeFileBytes = 200 << 20

// largeFile concatenates the Go distribution's sources and test data, binary
// files included, until it has enough. It returns the file and its digest.
func largeFile(t *testing.T) (*os.File, []byte) {
	file, err := os.Create(filepath.Join(t.TempDir(), "sources"))
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	digest := sha256.New()
	out := io.MultiWriter(file, digest)
	sources := os.DirFS(filepath.Join(run(t, "", "go", "env", "GOROOT"), "src"))
	for size := 0; size < largeFileBytes; {
		require.NoError(t, fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || size >= largeFileBytes {
				return err
			}
			data, err := fs.ReadFile(sources, path)
			if err != nil {
				return err
			}
			n, err := out.Write(append(data, '\n'))
			size += n
			return err
		}))
		require.NotZero(t, size)
	}
	_, err = file.Seek(0, io.SeekStart)
	require.NoError(t, err)
	return file, digest.Sum(nil)
}

// requireLargeFileSurvives produces the file, and consumes it before and after
// SIGKILL of every process.
func requireLargeFileSurvives(t *testing.T, braid proc.Braid, processes []*proc.Process) {
	file, want := largeFile(t)
	braid.Must("topic", "create", "sources", "--max-ranges", "1")
	braid.MustPipe(file, "produce", "sources")
	requireConsumed := func(when string) {
		var stderr strings.Builder
		digest, consume := sha256.New(), braid.Command("consume", "sources")
		consume.Stdout, consume.Stderr = digest, &stderr
		require.NoError(t, consume.Run(), "%s: %s", when, &stderr)
		require.Equal(t, want, digest.Sum(nil), when)
	}
	requireConsumed("before the crash")

	for _, p := range processes {
		p.Kill()
	}
	for _, p := range processes {
		p.Start()
	}
	for _, p := range processes {
		p.AwaitReady()
	}
	requireConsumed("after the crash")
}

func TestALargeFileSurvivesSIGKILLOfDev(t *testing.T) {
	braid := proc.Build(t)
	dev := braid.Dev()
	requireLargeFileSurvives(t, braid.At(dev), []*proc.Process{dev})
}
