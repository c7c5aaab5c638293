package client

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/internal/shortcut"
	"github.com/braid/braid/pkg/keyspace"
)

// burstCalls is how many calls an entry passes on to another within hedgeAfter before the client
// tries that one's address.
const burstCalls = 8

// shortcuts sends a burst of calls straight to their topics' coordinators, where those are
// entries. One is used only for as long as it keeps answering, so it is as safe as the best entry.
type shortcuts struct {
	mu    sync.Mutex
	known []shortcut.Shortcut // of arcs that do not overlap
	ways  map[string]*way     // by address
}

type way struct {
	answered time.Time // zero after a failure
	began    time.Time // of the period in which detours calls took the long way
	detours  int
}

// find gives the address of a topic's coordinator if that has just answered, or else "".
func (s *shortcuts) find(topic string) string {
	hash := keyspace.HashString(topic)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range s.known {
		if known.Arc.Contains(hash) && time.Since(s.ways[known.Addr].answered) < hedgeAfter {
			return known.Addr
		}
	}
	return ""
}

// learn takes in a shortcut that a call did not take, and reports whether it is time to try it.
func (s *shortcuts) learn(missed shortcut.Shortcut) (try bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known = append(slices.DeleteFunc(s.known, func(old shortcut.Shortcut) bool { return old.Arc.Overlaps(missed.Arc) }), missed)
	w := s.ways[missed.Addr]
	if w == nil {
		w = &way{}
		s.ways[missed.Addr] = w
	}
	if time.Since(w.began) > hedgeAfter {
		w.began, w.detours = time.Now(), 0
	}
	w.detours++
	return w.detours == burstCalls
}

// note takes in whether an address has answered a call.
func (s *shortcuts) note(addr string, answered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch w := s.ways[addr]; {
	case w == nil:
	case answered:
		w.answered = time.Now()
	default:
		w.answered = time.Time{}
	}
}

// entryFor is the most promising entry for a call about a topic, or about none, that is not among except.
func (c *Client) entryFor(topic string, except []rpc.Target) (rpc.Target, bool) {
	if topic != "" {
		if target, ok := c.entries.at(c.shortcuts.find(topic)); ok && !slices.Contains(except, target) {
			return target, true
		}
	}
	return c.entries.best(except...)
}

// heedShortcut takes in the header of a response.
func (c *Client) heedShortcut(header string) {
	missed, ok := shortcut.Parse(header)
	if !ok {
		return
	}
	if target, ok := c.entries.at(missed.Addr); ok && c.shortcuts.learn(missed) {
		c.tasks.Go(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
			defer cancel()
			peer, err := c.network.client(rpc.Control, target)
			if err == nil {
				_, err = ping(ctx, peer)
			}
			c.shortcuts.note(target.Addr, err == nil)
		})
	}
}
