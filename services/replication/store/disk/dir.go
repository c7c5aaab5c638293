package disk

import (
	"errors"
	"sync/atomic"
)

// dirSyncs numbers the syncs of one directory.
type dirSyncs struct {
	begun atomic.Uint64
	turn  chan struct{} // whoever holds its one slot may sync, and owns err
	err   error         // of the last
}

// SyncDir makes the names in a directory durable. Callers that wait together share one sync,
// and its failure.
func (d *Disk) SyncDir(path string) error {
	d.mu.Lock()
	syncs := d.dirs[path]
	if syncs == nil {
		syncs = &dirSyncs{turn: make(chan struct{}, 1)}
		d.dirs[path] = syncs
	}
	d.mu.Unlock()

	tooEarly := syncs.begun.Load() // a sync that began before this call may have missed a name
	syncs.turn <- struct{}{}
	defer func() { <-syncs.turn }()
	if !syncs.begun.CompareAndSwap(tooEarly, tooEarly+1) {
		return syncs.err
	}
	syncs.err = d.watch(func() error {
		dir, err := d.FS.OpenDir(path)
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})
	return syncs.err
}
