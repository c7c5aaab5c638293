package membership

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/braid/braid/pkg/swim"
)

type suspicion struct {
	swim.Suspicion
	since time.Time
	// expired is set once the suspect has been handed out for its last ping.
	expired bool
}

// nextProbe returns the next peer of a shuffled round, so that each is probed within a bounded time.
func (r *roster) nextProbe() (update, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.peers()) > 0 {
		if len(r.probeOrder) == 0 {
			order := slices.Clone(r.peers())
			rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			r.probeOrder = order
		}
		last := len(r.probeOrder) - 1
		peer := r.view.Member(r.probeOrder[last])
		r.probeOrder = r.probeOrder[:last]
		if live(peer.Status) {
			return peer, true
		}
	}
	return update{}, false
}

func (r *roster) localHealth() swim.Health {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.health
}

func (r *roster) probeAnswered() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.health = r.health.Better()
}

// probeFailed accuses a peer, unless it has spoken since the probe began. unheard says that the
// members asked to help did not all answer either.
func (r *roster) probeFailed(peer update, unheard bool) {
	r.mu.Lock()
	defer r.unlock()
	if unheard {
		r.health = r.health.Worse()
	}
	if r.stillAt(peer) {
		r.settle(r.view.Suspect(peer.ID), true)
		r.second(peer, []string{r.announced.ID}, false)
	}
}

// second adds weight to the suspicion of a peer, if it is of the same incarnation. verdict says that
// another member already holds the peer dead.
func (r *roster) second(peer update, accusers []string, verdict bool) {
	s := r.suspicions[peer.ID]
	if s == nil || !r.stillAt(peer) {
		return
	}
	if verdict {
		s.Hasten()
	}
	for _, accuser := range accusers {
		if s.Accuse(accuser) {
			r.spread(peer.ID)
		}
	}
	r.suspected.Raise()
}

func (r *roster) stillAt(peer update) bool {
	incarnation, known := r.view.Incarnation(peer.ID)
	return known && incarnation == peer.Incarnation
}

// expireSuspicions returns, once, each suspect whose time is up, and a channel that fires when the
// next one's is.
func (r *roster) expireSuspicions() (expired []update, next <-chan time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var left []time.Duration
	for id, s := range r.suspicions {
		switch wait := s.Timeout() - time.Since(s.since); {
		case s.expired:
		case wait > 0:
			left = append(left, wait)
		default:
			s.expired = true
			expired = append(expired, r.view.Member(id))
		}
	}
	if len(left) > 0 {
		next = time.After(slices.Min(left))
	}
	return expired, next
}

// condemn declares a suspect dead unless it has refuted, and reports whether it did so.
func (r *roster) condemn(peer update) bool {
	r.mu.Lock()
	defer r.unlock()
	if !r.stillAt(peer) {
		return false
	}
	e := r.view.Confirm(peer.ID)
	r.settle(e, true)
	return e.Outcome == swim.Applied
}

// reprieve restarts the clock of a suspect that answers but has not refuted, because its disk has
// not yet covered a higher incarnation.
func (r *roster) reprieve(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.suspicions[id]; s != nil {
		s.since, s.expired = time.Now(), false
		r.suspected.Raise()
	}
}
