package store

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// handles keeps the most recently read segment files open.
type handles struct {
	fs    vfs.FS
	limit int

	mu     sync.Mutex
	byID   map[ID]*list.Element
	recent list.List // of *handle, the latest first
}

// handle is a segment file that is open for reading.
type handle struct {
	id     ID
	opened chan struct{} // closed once file or err is set
	file   vfs.File
	err    error
	index  atomic.Pointer[index] // of a sealed copy, once read
	users  atomic.Int32          // the cache counts as one
}

func newHandles(fs vfs.FS, limit int) *handles {
	return &handles{fs: fs, limit: limit, byID: map[ID]*list.Element{}}
}

// open returns the handle of a copy's file, for use until release. A handle is listed before its
// file is opened, so none that outlives a drop can be of the file that was there before.
func (c *handles) open(r *replica) (*handle, error) {
	var evicted *handle
	c.mu.Lock()
	element, listed := c.byID[r.id]
	if listed {
		c.recent.MoveToFront(element)
	} else {
		element = c.recent.PushFront(&handle{id: r.id, opened: make(chan struct{})})
		c.byID[r.id] = element
		handleOf(element).users.Add(1)
	}
	h := handleOf(element)
	h.users.Add(1)
	if c.recent.Len() > c.limit {
		evicted = c.unlist(handleOf(c.recent.Back()).id)
	}
	c.mu.Unlock()
	c.release(evicted)

	if !listed {
		if h.file, h.err = c.fs.Open(r.path()); h.err != nil {
			c.drop(r.id)
		}
		close(h.opened)
	}
	if <-h.opened; h.err != nil {
		c.release(h)
		return nil, h.err
	}
	return h, nil
}

func (c *handles) release(h *handle) {
	if h != nil && h.users.Add(-1) == 0 && h.err == nil {
		_ = h.file.Close() // it was only read
	}
}

// drop makes later readers open the file anew.
func (c *handles) drop(id ID) {
	c.mu.Lock()
	h := c.unlist(id)
	c.mu.Unlock()
	c.release(h)
}

// close drops all handles, and keeps none from now on.
func (c *handles) close() {
	c.mu.Lock()
	c.limit = 0
	var all []*handle
	for id := range c.byID {
		all = append(all, c.unlist(id))
	}
	c.mu.Unlock()
	for _, h := range all {
		c.release(h)
	}
}

func (c *handles) unlist(id ID) *handle {
	element := c.byID[id]
	if element == nil {
		return nil
	}
	delete(c.byID, id)
	c.recent.Remove(element)
	return handleOf(element)
}

func handleOf(element *list.Element) *handle {
	h, _ := element.Value.(*handle)
	return h
}
