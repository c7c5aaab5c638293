package rafthost

// reads are the barriers that wait on a leader. One batch at a time is put to a quorum, and those
// that arrive meanwhile form the next.
type reads struct {
	waiting []chan<- error
	asked   []chan<- error
	// readIndex is what must be applied before asked can go. It is zero until a quorum has answered.
	readIndex uint64
}

func (r *replica) read(done chan<- error) {
	if r.tenure == nil {
		done <- ErrNotLeader
		return
	}
	r.tenure.waiting = append(r.tenure.waiting, done)
	r.touch()
}

// serveReads must not run before an entry of the leader's term has been applied: until then a sole
// voter that has restarted answers with a stale index.
func (r *replica) serveReads() {
	s := &r.tenure.reads
	if s.readIndex != 0 && s.readIndex <= r.applied {
		release(s.asked, nil)
		s.asked, s.readIndex = nil, 0
	}
	if len(s.asked) == 0 && len(s.waiting) > 0 {
		s.asked, s.waiting = s.waiting, nil
		r.raft.ReadIndex(nil)
	}
}

func release(barriers []chan<- error, err error) {
	for _, done := range barriers {
		done <- err
	}
}
