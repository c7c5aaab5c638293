package logstore_test

import (
	"io"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/rafthost/logstore"
)

const dir = "raft"

func open(fs vfs.FS, node string, fresh bool) (*logstore.Store, *logstore.Contents, error) {
	return logstore.Open(logstore.Config{
		FS: fs, Dir: dir, Node: node, Fresh: fresh, Logger: slog.New(slog.DiscardHandler), Failed: func(error) {},
	})
}

func reread(t *testing.T, fs vfs.FS) *logstore.Contents {
	t.Helper()
	store, contents, err := open(fs, "a", false)
	require.NoError(t, err)
	require.NoError(t, store.Close())
	return contents
}

func entries(term, first, last uint64) (list []*raftpb.Entry) {
	for index := first; index <= last; index++ {
		list = append(list, &raftpb.Entry{Term: new(term), Index: new(index)})
	}
	return list
}

// snapshotAt is a round that leaves vnode 1 with a snapshot at index and one entry after it.
func snapshotAt(index uint64, bytes int) *logstore.Round {
	machine := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{byte(index)}).Read(machine)
	return &logstore.Round{Sync: true, Writes: []logstore.Write{{
		Vnode:     1,
		Record:    &replicationv1.ReplicaRecord{Replica: 1},
		Snapshot:  &replicationv1.VnodeSnapshot{Index: index, Machine: machine},
		Entries:   entries(1, index+1, index+1),
		HardState: &raftpb.HardState{Commit: new(index)},
	}}}
}

func filled(t *testing.T, rounds ...*logstore.Round) *vfs.MemFS {
	fs := vfs.NewCrashableMem()
	store, _, err := open(fs, "a", true)
	require.NoError(t, err)
	for _, round := range rounds {
		_, err := store.Commit(round)
		require.NoError(t, err)
	}
	require.NoError(t, store.Close())
	return fs
}

func TestSnapshotsAndConflictsReplaceOnlyTheirEntries(t *testing.T) {
	other := snapshotAt(1, 10)
	other.Writes[0].Vnode = 2
	fs := filled(t, snapshotAt(1, 600<<10), other, &logstore.Round{Writes: []logstore.Write{
		{Vnode: 1, Entries: entries(1, 3, 9), HardState: &raftpb.HardState{Commit: new(uint64(4))}},
		{Vnode: 1, TruncateFrom: 6, Entries: entries(2, 6, 6)},
		{Vnode: 1, Snapshot: &replicationv1.VnodeSnapshot{Index: 4, Machine: []byte("small")}},
		{Vnode: 2, Erase: true, Record: &replicationv1.ReplicaRecord{Tombstone: &replicationv1.Roster{}}},
	}})
	vnodes := reread(t, fs).Vnodes
	require.Equal(t, "small", string(vnodes[1].Snapshot.Machine))
	require.Len(t, vnodes[1].Entries, 2)
	require.EqualValues(t, 2, vnodes[1].Entries[1].GetTerm())
	require.NotNil(t, vnodes[2].Record.Tombstone)
	require.Empty(t, vnodes[2].Entries)
}

// The snapshots are large enough for Pebble to rotate its log, flush and write its manifest.
func TestAFailureAtAnyWriteLosesNoSyncedRoundAndHalfOfNone(t *testing.T) {
	const bytes = 1100 << 10
	rounds, start := []*logstore.Round{snapshotAt(2, bytes), snapshotAt(3, 10)}, filled(t, snapshotAt(1, 10))
	for step, failed := int64(1), true; failed; step++ {
		mem := start.CrashClone(vfs.CrashCloneCfg{})
		var writes, blocks atomic.Int64
		fs := errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
			// Logs and tables are written in many like blocks, of which a few will do.
			block := op.Kind == errorfs.OpFileWrite && (strings.HasSuffix(op.Path, ".log") || strings.HasSuffix(op.Path, ".sst"))
			if op.Kind.ReadOrWrite() != errorfs.OpIsWrite || block && blocks.Add(1)%32 != 0 {
				return nil
			}
			if writes.Add(1) == step {
				return syscall.EIO
			}
			return nil
		}))
		synced := uint64(1)
		store, _, err := open(fs, "a", false)
		if err == nil {
			for _, round := range rounds {
				if _, err := store.Commit(round); err == nil {
					synced++
				}
			}
			err = store.Close()
		}
		require.NotErrorIs(t, err, logstore.ErrLost, "step %d", step)
		failed = writes.Load() >= step

		rng := rand.New(rand.NewPCG(uint64(step), 0))
		got := reread(t, mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: int(step%3) * 50, RNG: rng})).Vnodes[1]
		require.GreaterOrEqual(t, got.Snapshot.Index, synced, "step %d", step)
		require.Equal(t, got.Snapshot.Index == 2, len(got.Snapshot.Machine) == bytes, "step %d", step)
		require.Len(t, got.Entries, 1, "step %d", step)
	}
}

func TestDamageIsRefusedWithTheRemedy(t *testing.T) {
	flip := func(t *testing.T, fs vfs.FS, name string) {
		f, err := fs.OpenReadWrite(name, vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		data, err := io.ReadAll(f)
		require.NoError(t, err)
		if len(data) > 0 {
			_, err = f.WriteAt([]byte{^data[len(data)/4]}, int64(len(data)/4))
			require.NoError(t, err)
		}
		require.NoError(t, f.Close())
	}
	shorten := func(t *testing.T, fs vfs.FS, name string) {
		require.NoError(t, vfs.LimitedCopy(fs, name, "short", 40<<10))
		require.NoError(t, fs.Rename("short", name))
	}
	remove := func(t *testing.T, fs vfs.FS, name string) { require.NoError(t, fs.Remove(name)) }
	for name, test := range map[string]struct {
		files   string
		flushed bool
		harm    func(*testing.T, vfs.FS, string)
	}{
		"a bit in the log":      {".log", false, flip},
		"a bit in a table":      {".sst", true, flip},
		"a bit in the manifest": {"MANIFEST", true, flip},
		"half a log":            {".log", false, shorten},
		"no log":                {".log", false, remove},
		"no table":              {".sst", true, remove},
		"no manifest":           {"MANIFEST", true, remove},
		"no files":              {"", true, remove},
	} {
		t.Run(name, func(t *testing.T) {
			var rounds []*logstore.Round
			for index := range uint64(50) {
				rounds = append(rounds, snapshotAt(index+1, 1<<10))
			}
			fs := filled(t, rounds...)
			if test.flushed {
				reread(t, fs)
			}
			names, err := fs.List(dir)
			require.NoError(t, err)
			for _, name := range names {
				if strings.Contains(name, test.files) {
					test.harm(t, fs, fs.PathJoin(dir, name))
				}
			}
			for range 2 {
				_, _, err = open(fs, "a", false)
				require.ErrorIs(t, err, logstore.ErrLost)
			}
		})
	}
}

func TestAnotherNodesStoreIsRefused(t *testing.T) {
	_, _, err := open(filled(t), "b", true)
	require.ErrorIs(t, err, logstore.ErrLost)
	require.ErrorContains(t, err, "belongs to node a")
}

func TestALogWithAGapIsRefused(t *testing.T) {
	fs := filled(t, snapshotAt(1, 10), &logstore.Round{Writes: []logstore.Write{{Vnode: 1, Entries: entries(1, 4, 4)}}})
	_, _, err := open(fs, "a", false)
	require.ErrorIs(t, err, logstore.ErrLost)
	require.ErrorContains(t, err, "entry 3 is missing")
}
