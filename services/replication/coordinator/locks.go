package coordinator

import (
	"context"
	"sync"
)

// rangeKey locks a range against other steps. The state machine checks every command anyway:
// the lock only saves steps from undoing each other's work.
type rangeKey struct{ topic, id uint64 }

// locks are locks by key that can be waited for with a context. The zero value is ready.
type locks struct {
	mu   sync.Mutex
	held map[any]*queue
}

type queue struct {
	turn  chan struct{} // holds a token while the lock is held
	users int
}

func (l *locks) lock(ctx context.Context, key any) (unlock func(), err error) {
	q, leave := l.join(key)
	select {
	case q.turn <- struct{}{}:
		return func() { <-q.turn; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
}

func (l *locks) tryLock(key any) (unlock func(), ok bool) {
	q, leave := l.join(key)
	select {
	case q.turn <- struct{}{}:
		return func() { <-q.turn; leave() }, true
	default:
		leave()
		return nil, false
	}
}

func (l *locks) join(key any) (q *queue, leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held == nil {
		l.held = map[any]*queue{}
	}
	if q = l.held[key]; q == nil {
		q = &queue{turn: make(chan struct{}, 1)}
		l.held[key] = q
	}
	q.users++
	return q, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if q.users--; q.users == 0 {
			delete(l.held, key)
		}
	}
}
