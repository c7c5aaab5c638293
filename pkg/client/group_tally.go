package client

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// gatherFor is how long a delivery may wait for more room than it has.
const gatherFor = 5 * time.Millisecond

// tally is which ranges a member holds, and what it has delivered from them and not committed.
// It numbers the records in the order of delivery, and they are handled and committed in that order.
type tally struct {
	topic uint64
	limit uint64         // of uncommitted records
	until *cursor.Cursor // where reading stops, or nil

	work  notify.Signal // there may be something to commit or release
	hurry notify.Signal // and somebody is waiting for it
	room  notify.Broadcast

	handled atomic.Uint64 // how many of the delivered records

	mu         sync.Mutex
	generation uint64              // 0 until the first news; the goroutine that follows may read it freely
	informed   bool                // false while no news can arrive, so that the holdings may be another member's
	holdings   map[uint64]*holding // by range
	delivered  uint64              // the application's goroutine may read it freely
	runs       []run               // the uncommitted records, oldest first
}

// holding is one assignment of a range.
type holding struct {
	// stretch is what its reader was started with, and tells its chunks from those of an earlier one.
	stretch    *logv1.Stretch
	generation uint64
	cancel     context.CancelFunc
	// The offsets after the last record that has been delivered, and committed.
	delivered, committed uint64
	revoked              bool
}

func (h *holding) id() uint64 { return h.stretch.GetRange().GetId() }

// run is records that were delivered one after another, and have dense offsets.
type run struct {
	holding     *holding
	offset, end uint64
	before      uint64 // how many records were delivered before them
}

// learn takes in the member's assignments, and starts and stops readers to match.
func (t *tally) learn(news *logv1.JoinResponse, f *feed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	holdings := make(map[uint64]*holding, len(news.GetAssignments()))
	for _, a := range news.GetAssignments() {
		h := t.holdings[a.GetRange().GetId()]
		if h == nil || h.generation != a.GetGeneration() {
			h = &holding{stretch: &logv1.Stretch{Range: a.GetRange(), Offset: a.GetCommitted()}, generation: a.GetGeneration()}
			h.cancel = f.read(h.stretch, nil, t.stop(a.GetRange()))
		}
		if h.committed, holdings[h.id()] = max(h.committed, a.GetCommitted()), h; a.GetRevoked() {
			h.revoke()
			t.work.Raise()
			t.hurry.Raise()
		}
	}
	for id, h := range t.holdings {
		if holdings[id] != h { // finished or released, and so committed
			h.revoke()
			h.committed = max(h.committed, h.delivered)
		}
	}
	t.generation, t.holdings, t.informed = news.GetGeneration(), holdings, true
	t.trim()
}

// suspend stops delivery until the next news.
func (t *tally) suspend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.informed = false
}

func (h *holding) revoke() {
	h.revoked = true
	h.cancel()
}

func (t *tally) stop(r *logv1.Range) uint64 {
	if t.until == nil {
		return math.MaxUint64
	}
	return t.until.Offset(r)
}

// holdingOf is the holding that a chunk was read for, or nil if that has ended.
func (t *tally) holdingOf(c chunk) *holding {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h := t.holdings[c.from.GetId()]; h != nil && h.stretch == c.source && !h.revoked {
		return h
	}
	return nil
}

// gatherRoom waits briefly until the wanted records, or half the limit, may be delivered at once.
// An application that commits each delivery would otherwise get back just the room of its last
// one, in ever smaller pieces that each cost a commit.
func (t *tally) gatherRoom(ctx context.Context, wanted uint64) {
	for deadline := time.Now().Add(gatherFor); ; {
		t.mu.Lock()
		if t.limit-t.uncommitted() >= min(wanted, t.limit/2) {
			t.mu.Unlock()
			return
		}
		grown := t.room.Next()
		t.mu.Unlock()
		t.hurry.Raise()
		if !notify.Wait(ctx, grown, time.Until(deadline)) || !time.Now().Before(deadline) {
			return
		}
	}
}

// deliver counts up to wanted records from offset on as delivered, and says how many. None may
// be if the holding is revoked, or until wake is closed.
func (t *tally) deliver(h *holding, offset, wanted uint64) (count uint64, wake <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if h.revoked {
		return 0, nil
	}
	uncommitted := t.uncommitted()
	if uncommitted >= t.limit/2 { // so that the commit is back before the rest is used up
		t.hurry.Raise()
	}
	if count = min(wanted, t.limit-uncommitted); count == 0 || !t.informed {
		return 0, t.room.Next()
	}
	if last := len(t.runs) - 1; last >= 0 && t.runs[last].holding == h && t.runs[last].end == offset {
		t.runs[last].end += count
	} else {
		t.runs = append(t.runs, run{holding: h, offset: offset, end: offset + count, before: t.delivered})
	}
	t.delivered, h.delivered = t.delivered+count, offset+count
	return count, nil
}

func (t *tally) uncommitted() uint64 {
	if len(t.runs) == 0 {
		return 0
	}
	return t.delivered - t.runs[0].before
}

// receipt commits the first count records that were delivered.
func (t *tally) receipt(count uint64) cursor.Receipt {
	t.mu.Lock()
	defer t.mu.Unlock()
	receipt := cursor.Receipt{Topic: t.topic, Generation: t.generation, Offsets: map[uint64]uint64{}}
	for _, r := range t.runs {
		if r.before >= count {
			break
		}
		receipt.Offsets[r.holding.id()] = min(r.end, r.offset+count-r.before)
	}
	return receipt
}

// committed takes in a commit sooner than the next news would tell it.
func (t *tally) committed(receipt cursor.Receipt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, offset := range receipt.Offsets {
		if h := t.holdings[id]; h != nil {
			h.committed = max(h.committed, offset)
		}
	}
	t.trim()
}

func (t *tally) trim() {
	defer t.room.Raise()
	for ; len(t.runs) > 0; t.runs = t.runs[1:] {
		if r := &t.runs[0]; r.holding.committed < r.end {
			passed := max(r.holding.committed, r.offset) - r.offset
			r.offset, r.before = r.offset+passed, r.before+passed
			return
		}
	}
}

// revoked gives the generation of each range that can be released now, and whether any range is revoked.
func (t *tally) revoked() (releasable map[uint64]uint64, revoking bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	releasable = map[uint64]uint64{}
	for id, h := range t.holdings {
		if revoking = revoking || h.revoked; h.revoked && h.committed >= h.delivered {
			releasable[id] = h.generation
		}
	}
	return releasable, revoking
}

// firstUnhandled is the oldest record that was delivered and neither handled nor committed, or
// nil. It also reports whether any record came before that.
func (t *tally) firstUnhandled() (_ *logv1.Obstacle, progressed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	done := max(t.handled.Load(), t.delivered-t.uncommitted())
	for _, r := range t.runs {
		if offset := r.offset + done - r.before; offset < r.end {
			return &logv1.Obstacle{Range: r.holding.id(), Offset: offset}, done > 0
		}
	}
	return nil, done > 0
}
