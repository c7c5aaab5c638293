package datadir

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	ballastFile = "ballast"
	// ballastBytes is enough for every store to open.
	ballastBytes = 32 << 20
)

// trimBallast sets space aside while there is plenty, and gives it up when the disk is full, so
// that the node can start, serve reads and delete. A node runs without one, so errors are ignored.
func (d *Dir) trimBallast() {
	path := d.fs.PathJoin(d.path, ballastFile)
	switch usage, err := d.fs.GetDiskUsage(d.path); {
	case err != nil:
	case usage.AvailBytes < ballastBytes:
		_ = d.fs.Remove(path)
	case usage.AvailBytes > 4*ballastBytes:
		if file, err := d.fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified); err == nil {
			_ = file.Preallocate(0, ballastBytes)
			file.Close()
		}
	}
}
