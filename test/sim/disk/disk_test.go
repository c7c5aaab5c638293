package disk_test

import (
	"io"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/sim/disk"
)

// withFile runs test on a disk whose file /f holds "old" durably and "new" in the page cache.
func withFile(t *testing.T, test func(*testing.T, *disk.Disk, vfs.File)) {
	synctest.Test(t, func(t *testing.T) {
		d := disk.New(1, time.Millisecond)
		fs := d.Mount()
		file, err := fs.Create("/f", vfs.WriteCategoryUnspecified)
		require.NoError(t, err)
		dir, err := fs.OpenDir("/")
		require.NoError(t, err)
		require.NoError(t, dir.Sync())
		require.NoError(t, write(file, "old"))
		require.NoError(t, file.Sync())
		require.NoError(t, write(file, "new"))
		test(t, d, file)
	})
}

func write(file vfs.File, text string) error {
	_, err := io.WriteString(file, text)
	return err
}

func contents(t *testing.T, d *disk.Disk) (text string) {
	require.NoError(t, d.Edit("/f", func(data []byte) { text = string(data) }))
	return text
}

func TestADeadProcessLeavesItsCacheAndWritesNoMore(t *testing.T) {
	withFile(t, func(t *testing.T, d *disk.Disk, file vfs.File) {
		d.Unmount()
		require.ErrorIs(t, write(file, "late"), syscall.EIO)
		require.Equal(t, "oldnew", contents(t, d))
	})
}

func TestAPowerCutDuringASyncLosesTheWrite(t *testing.T) {
	withFile(t, func(t *testing.T, d *disk.Disk, file vfs.File) {
		d.Hang()
		time.AfterFunc(time.Hour, func() { d.CutPower(0) })
		require.ErrorIs(t, file.Sync(), syscall.EIO)
		require.Equal(t, "old", contents(t, d))
	})
}

func TestARetriedSyncSucceedsAndSavesNothing(t *testing.T) {
	withFile(t, func(t *testing.T, d *disk.Disk, file vfs.File) {
		d.FailSync("/f")
		require.ErrorIs(t, file.Sync(), syscall.EIO)
		require.NoError(t, file.Sync())
		d.CutPower(0)
		require.Equal(t, "old", contents(t, d))
	})
}

func TestAFullDiskRefusesOnlyGrowth(t *testing.T) {
	withFile(t, func(t *testing.T, d *disk.Disk, file vfs.File) {
		d.SetFree(0)
		require.ErrorIs(t, write(file, "more"), syscall.ENOSPC)
		_, err := file.WriteAt([]byte("OLD"), 0)
		require.NoError(t, err)
		d.Heal()
		require.NoError(t, write(file, "more"))
		require.Equal(t, "OLDnewmore", contents(t, d))
	})
}

func TestDamageSurvivesAPowerCut(t *testing.T) {
	withFile(t, func(t *testing.T, d *disk.Disk, _ vfs.File) {
		require.NoError(t, d.FlipBit("/f", 0))
		d.CutPower(0)
		require.Equal(t, "\x7fldnew", contents(t, d))
		require.Equal(t, []string{"/f"}, d.Files("f"))
		require.NoError(t, d.Delete("/f"))
		d.CutPower(0)
		require.Empty(t, d.Files(""))
	})
}
