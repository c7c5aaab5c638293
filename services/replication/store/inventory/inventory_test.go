package inventory_test

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/braid/braid/services/replication/store/disk"
	"github.com/braid/braid/services/replication/store/inventory"
)

func open(t *testing.T, fs vfs.FS) *inventory.Inventory {
	d, err := disk.Open(fs, noop.Meter{}, "store")
	require.NoError(t, err)
	v, err := inventory.Open(d, "store/inventory", true)
	require.NoError(t, err)
	t.Cleanup(v.Close)
	return v
}

func TestLogStaysSmallAndKeepsTheLatestSyncedEntries(t *testing.T) {
	fs := vfs.NewCrashableMem()
	v, want := open(t, fs), map[inventory.Key]inventory.Entry{}
	for i := range uint64(4000) {
		key := inventory.Key{Topic: 1 << 63, Segment: i % 10}
		want[key] = inventory.Entry{Flags: inventory.Present, TopicName: "orders.é", Base: i, Assigned: 2, Removed: 3, Bytes: 4, End: 5}
		v.Put(key, want[key])
		v.SetJournal(inventory.Span{First: i, Next: i + 2})
		require.NoError(t, v.Sync())
	}
	v.Put(inventory.Key{}, inventory.Entry{Flags: inventory.Present})
	info, err := fs.Stat("store/inventory")
	require.NoError(t, err)
	assert.Less(t, info.Size(), int64(70<<10))

	v = open(t, fs.CrashClone(vfs.CrashCloneCfg{}))
	assert.Equal(t, want, v.Select(inventory.Present))
	assert.Equal(t, inventory.Span{First: 3999, Next: 4001}, v.Journal())
}
