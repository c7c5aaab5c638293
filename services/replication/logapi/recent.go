package logapi

import "sync"

// recentBudgetBytes bounds what the tails of all topics keep in memory together.
const recentBudgetBytes = 16 << 20

// recent keeps the pages that tails have read last, so that a record is read from its replica
// once, however many calls wait for it.
type recent struct {
	mu    sync.RWMutex
	steps map[origin]*step
	order []origin // the oldest first
	bytes int
}

// origin is a cursor that a tail has stood at.
type origin struct {
	tail   *tail
	cursor string
}

// step is the page that took a tail from one cursor to the next.
type step struct {
	page
	to string
}

func (s *step) cost() int { return s.bytes + recordCost*len(s.deliveries) }

func (r *recent) add(from origin, s *step) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.steps == nil {
		r.steps = map[origin]*step{}
	}
	r.steps[from], r.order, r.bytes = s, append(r.order, from), r.bytes+s.cost()
	for ; r.bytes > recentBudgetBytes; r.order = r.order[1:] {
		r.bytes -= r.steps[r.order[0]].cost()
		delete(r.steps, r.order[0])
	}
}

// fill adds to a page as many whole steps after a cursor as fit, and returns the cursor that they lead to.
func (r *recent) fill(p *page, t *tail, cursor string) string {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for s := r.steps[origin{t, cursor}]; s != nil && p.addAll(&s.page); s = r.steps[origin{t, cursor}] {
		cursor = s.to
	}
	return cursor
}

// clear gives the memory back. A call that is behind reads its next page from the replicas.
func (r *recent) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps, r.order, r.bytes = nil, nil, 0
}
