package swim

import (
	"math"
	"slices"
)

// maxRumours bounds the queue. When more members change at once, exchanging whole views is cheaper
// than telling of each.
const maxRumours = 128

// Transmissions is how often each member passes on one piece of news in a cluster of the given
// size. A member misses it with a probability of about e^-Transmissions.
func Transmissions(members int) int {
	return 4 * int(math.Ceil(math.Log10(float64(members+1))))
}

// Rumours queues the ids of members about which there is news. The zero value is empty.
type Rumours struct {
	queue []rumour // the next to be told is first
}

type rumour struct {
	id   string
	told int
}

// Add puts a member first, and starts its count again. A full queue drops its last.
func (r *Rumours) Add(id string) {
	r.queue = slices.DeleteFunc(r.queue, func(q rumour) bool { return q.id == id })
	r.queue = slices.Insert(r.queue[:min(len(r.queue), maxRumours-1)], 0, rumour{id: id})
}

// Take returns up to n ids for one message. Each goes to the back of the queue, or leaves it once
// it has been taken transmissions times.
func (r *Rumours) Take(n, transmissions int) []string {
	n = min(n, len(r.queue))
	ids := make([]string, n)
	for i, q := range r.queue[:n] {
		ids[i] = q.id
		if q.told++; q.told < transmissions {
			r.queue = append(r.queue, q)
		}
	}
	r.queue = slices.Delete(r.queue, 0, n)
	return ids
}

// Len counts the members about which news is left to tell.
func (r *Rumours) Len() int { return len(r.queue) }
