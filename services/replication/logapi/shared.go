package logapi

import "sync"

// shared holds one value for each topic that calls are using or have lately used.
type shared[T any] struct {
	// open makes a topic's value, and the function that ends it. Neither may block.
	open func(topic string) (T, func())

	mu     sync.Mutex
	topics map[string]*share[T]
}

type share[T any] struct {
	value T
	close func()
	users int
	used  bool // since the last sweep
}

// take returns the topic's value, and a function to call when done with it. Unless that is
// told to keep the value, later calls get a new one.
func (s *shared[T]) take(topic string) (T, func(keep bool)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.topics == nil {
		s.topics = map[string]*share[T]{}
	}
	e, ok := s.topics[topic]
	if !ok {
		e = &share[T]{}
		e.value, e.close = s.open(topic)
		s.topics[topic] = e
	}
	e.users++
	return e.value, func(keep bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		e.users, e.used = e.users-1, true
		if !keep && s.topics[topic] == e {
			delete(s.topics, topic)
		}
		if e.users == 0 && s.topics[topic] != e {
			e.close()
		}
	}
}

// sweep ends the values that nobody has used since the previous sweep.
func (s *shared[T]) sweep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, e := range s.topics {
		if e.users == 0 && !e.used {
			delete(s.topics, topic)
			e.close()
		}
		e.used = false
	}
}
