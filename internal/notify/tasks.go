package notify

import (
	"context"
	"sync"
)

// Tasks owns goroutines that start on demand, possibly while their owner is stopping.
type Tasks struct {
	ctx    context.Context
	cancel context.CancelFunc
	mu     sync.Mutex // orders Go against Stop
	wg     sync.WaitGroup
}

// NewTasks returns tasks that end with parent, or at Stop.
func NewTasks(parent context.Context) *Tasks {
	ctx, cancel := context.WithCancel(parent)
	return &Tasks{ctx: ctx, cancel: cancel}
}

// Go runs task in a goroutine. After Stop it does nothing, and reports false.
func (t *Tasks) Go(task func(context.Context)) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.wg.Go(func() { task(t.ctx) })
	return true
}

// Stop cancels the tasks and waits for them.
func (t *Tasks) Stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.wg.Wait()
}
