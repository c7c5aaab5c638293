package store

import (
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/services/replication/store/disk"
)

const (
	// pieceBytes is as much as a sync may find queued at the disk on behalf of one reader.
	pieceBytes  = 256 << 10
	longestRest = 10 * time.Millisecond
	// yieldFor is how long after a commit the next is expected.
	yieldFor = time.Second
)

// latencyBound reports whether producers are waiting on small syncs, which a stream of reads would
// delay severalfold. Under a backlog they wait for bandwidth instead, and a reader must be
// able to outrun them.
func (s *Store) latencyBound() bool {
	return time.Since(time.Unix(0, s.lastCommit.Load())) < yieldFor && s.backlog.size() < s.largeBytes
}

// readYielding is readAt for a reader that may be far behind. While the store is latency-bound it
// reads in pieces, and after each that came from the disk leaves it alone for as long again.
func (r *replica) readYielding(p []byte, at int64) (int, error) {
	if len(p) < pieceBytes || !r.store.latencyBound() {
		return r.readAt(p, at)
	}
	for done := 0; done < len(p); {
		piece, began := p[done:min(done+pieceBytes, len(p))], time.Now()
		cold := r.prefetch(at+int64(done), len(piece))
		n, err := r.readAt(piece, at+int64(done))
		if done += n; n < len(piece) || err != nil {
			return done, err
		}
		if cold {
			notify.Wait(r.store.life, nil, min(time.Since(began), longestRest))
		}
	}
	return len(p), nil
}

func (r *replica) prefetch(at int64, size int) (cold bool) {
	h, err := r.store.handles.open(r)
	if err != nil {
		return false // the bytes may all be in the tail
	}
	defer r.store.handles.release(h)
	return disk.Prefetch(h.file, at, int64(size))
}
