package datadir_test

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/datadir"
)

const (
	path         = "/var/braid"
	identityPath = path + "/identity.json"
)

// firstStart does what a node does on an empty disk.
func firstStart(fs vfs.FS) (node string, err error) {
	dir, err := datadir.Open(fs, path, "n1")
	if err != nil {
		return "", err
	}
	defer dir.Close()
	if _, _, err := dir.Prepare(datadir.Replication); err != nil {
		return "", err
	}
	if err := dir.MarkCreated(datadir.Replication); err != nil {
		return "", err
	}
	return dir.Node(), dir.SetCluster("c1")
}

func TestIdentitySurvivesPowerLoss(t *testing.T) {
	fs := vfs.NewCrashableMem()
	node, err := firstStart(fs)
	require.NoError(t, err)

	dir, err := datadir.Open(fs.CrashClone(vfs.CrashCloneCfg{}), path, "n1")
	require.NoError(t, err)
	require.Equal(t, node, dir.Node())
	require.Equal(t, "c1", dir.Cluster())
	_, fresh, err := dir.Prepare(datadir.Replication)
	require.NoError(t, err)
	require.False(t, fresh)
	require.ErrorContains(t, dir.SetCluster("c2"), "belongs to cluster c1")
}

func TestACrashAtAnyStepOfTheFirstStartIsRecoveredFrom(t *testing.T) {
	fs := vfs.NewCrashableMem()
	var crashes []*vfs.MemFS
	_, err := firstStart(errorfs.Wrap(fs, errorfs.InjectorFunc(func(errorfs.Op) error {
		crashes = append(crashes, fs.CrashClone(vfs.CrashCloneCfg{}))
		return nil
	})))
	require.NoError(t, err)
	require.Greater(t, len(crashes), 10)
	for step, crashed := range crashes {
		_, err := firstStart(crashed)
		require.NoError(t, err, "step %d", step)
	}
}

func TestAWipedDiskIsANewNode(t *testing.T) {
	before, err := firstStart(vfs.NewMem())
	require.NoError(t, err)
	after, err := firstStart(vfs.NewMem())
	require.NoError(t, err)
	require.NotEqual(t, before, after)
}

func TestOnlyLostAndFoundMayPrecedeANode(t *testing.T) {
	fs := vfs.NewMem()
	require.NoError(t, fs.MkdirAll(path+"/photos", 0o700))
	_, err := firstStart(fs)
	require.ErrorContains(t, err, `it holds "photos"`)
	names, err := fs.List(path)
	require.NoError(t, err)
	require.Equal(t, []string{"photos"}, names, "a foreign directory is left as it was")

	require.NoError(t, fs.Rename(path+"/photos", path+"/lost+found"))
	_, err = firstStart(fs)
	require.NoError(t, err)
}

func TestASecondProcessAndAnotherNameAreRefused(t *testing.T) {
	dataDir := t.TempDir()
	dir, err := datadir.Open(vfs.Default, dataDir, "n1")
	require.NoError(t, err)
	_, err = datadir.Open(vfs.Default, dataDir, "n1")
	require.ErrorContains(t, err, "locked by another braid process")
	require.NoError(t, dir.Close())

	_, err = datadir.Open(vfs.Default, dataDir, "n2")
	require.ErrorContains(t, err, "start with --name n1")
}

func TestDamageIsRefusedWithItsRemedy(t *testing.T) {
	edit := func(from, to string) func(vfs.FS) error {
		return func(fs vfs.FS) error {
			data, err := datadir.ReadFile(fs, identityPath)
			require.NoError(t, err)
			return datadir.WriteFile(fs, identityPath, bytes.Replace(data, []byte(from), []byte(to), 1))
		}
	}
	for want, damage := range map[string]func(vfs.FS) error{
		"identity.json is missing; restore": func(fs vfs.FS) error { return fs.Remove(identityPath) },
		"has lost its replication store":    func(fs vfs.FS) error { return fs.RemoveAll(path + "/replication") },
		"run the newer braid":               edit(`"format": 1`, `"format": 2`),
		"damaged or was edited":             edit(`"c1"`, `"c3"`),
		"rejoin as a new node":              edit("{", ""),
	} {
		fs := vfs.NewMem()
		_, err := firstStart(fs)
		require.NoError(t, err)
		require.NoError(t, damage(fs))
		_, err = firstStart(fs)
		require.ErrorContains(t, err, want)
	}
}

// meteredFS has a chosen amount of free space.
type meteredFS struct {
	vfs.FS
	free uint64
}

func (m meteredFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: m.free}, nil
}

func TestBallastIsDroppedOnAFullDiskAndTakenOnAgainWhenThereIsPlenty(t *testing.T) {
	fs := vfs.NewMem()
	for _, start := range []struct {
		free    uint64
		ballast bool
	}{{1 << 30, true}, {64 << 20, true}, {0, false}, {64 << 20, false}, {1 << 30, true}} {
		_, err := firstStart(meteredFS{fs, start.free})
		require.NoError(t, err)
		_, err = fs.Stat(path + "/ballast")
		require.Equal(t, start.ballast, err == nil, "with %d bytes free", start.free)
	}
}
