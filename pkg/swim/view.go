package swim

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Options are the optional parts of a new view.
type Options[P comparable] struct {
	// Incarnation defaults to 1, which outranks a placeholder. A member that restarts must pass one
	// above any that it has announced, to outrank what its peers remember.
	Incarnation uint64
	Attributes  Attributes
	Profile     P
	// Peers are held alive at incarnation 0, with the given attributes and profile, until they are
	// heard of.
	Peers []Update[P]
}

// View is one member's knowledge of all members, itself included.
type View[P comparable] struct {
	self    string
	members map[string]Update[P]
	digest  uint64 // the XOR of fingerprint over members
}

// New returns the view of the member self, which is alive.
func New[P comparable](self string, opts Options[P]) *View[P] {
	v := &View[P]{self: self, members: make(map[string]Update[P], len(opts.Peers)+1)}
	for _, peer := range opts.Peers {
		v.put(Update[P]{ID: peer.ID, Status: Alive, Attributes: peer.Attributes, Profile: peer.Profile})
	}
	v.put(Update[P]{
		ID:          self,
		Status:      Alive,
		Incarnation: cmp.Or(opts.Incarnation, 1),
		Attributes:  opts.Attributes,
		Profile:     opts.Profile,
	})
	return v
}

// Apply takes in one update. It replaces what the view holds if it overrides that, unless it is a
// false claim about the view's own member, which is refuted.
func (v *View[P]) Apply(u Update[P]) Effect[P] {
	if u.ID == v.self {
		return v.applyToSelf(u)
	}
	if u.Status == Unknown || !u.Overrides(v.members[u.ID]) {
		return Effect[P]{}
	}
	return v.put(u)
}

// applyToSelf raises the own incarnation to the least that u does not contradict. That bound
// depends on u alone, so the order of updates cannot matter.
func (v *View[P]) applyToSelf(u Update[P]) Effect[P] {
	self := v.Self()
	needed, outcome := u.Incarnation, Applied
	if u.Status != Alive || u.Profile != self.Profile || !maps.Equal(u.Attributes, self.Attributes) {
		needed, outcome = u.Incarnation+1, Refuted
	}
	if self.Left || needed <= self.Incarnation {
		return Effect[P]{}
	}
	self.Incarnation = needed
	effect := v.put(self)
	effect.Outcome = outcome
	return effect
}

// Merge applies a batch and returns the effects that were not Ignored. The resulting view is the
// same for any order of the batch.
func (v *View[P]) Merge(updates []Update[P]) []Effect[P] {
	var effects []Effect[P]
	for _, u := range updates {
		if effect := v.Apply(u); effect.Outcome != Ignored {
			effects = append(effects, effect)
		}
	}
	return effects
}

// Suspect marks a known member suspect at the incarnation that the view holds.
func (v *View[P]) Suspect(id string) Effect[P] { return v.mark(id, Suspect) }

// Confirm marks a known member dead at the incarnation that the view holds.
func (v *View[P]) Confirm(id string) Effect[P] { return v.mark(id, Dead) }

func (v *View[P]) mark(id string, status Status) Effect[P] {
	u, ok := v.members[id]
	if !ok {
		return Effect[P]{}
	}
	u.Status = status
	return v.Apply(u)
}

// SetAttributes replaces the own attributes, and raises the incarnation so that they win everywhere.
func (v *View[P]) SetAttributes(attributes Attributes) Effect[P] {
	self := v.Self()
	self.Incarnation++
	self.Attributes = attributes
	return v.put(self)
}

// Leave marks the own member dead by its own word. It refutes nothing from then on.
func (v *View[P]) Leave() Effect[P] {
	self := v.Self()
	self.Incarnation++
	self.Status, self.Left = Dead, true
	return v.put(self)
}

// Forget drops another member, as if it had never been heard of.
func (v *View[P]) Forget(id string) {
	if id != v.self {
		v.digest ^= fingerprint(v.members[id])
		delete(v.members, id)
	}
}

func (v *View[P]) put(u Update[P]) Effect[P] {
	before := v.members[u.ID]
	v.members[u.ID] = u
	v.digest ^= fingerprint(before) ^ fingerprint(u)
	return Effect[P]{Outcome: Applied, Update: u, Before: before}
}

// Self returns what the view holds of its own member.
func (v *View[P]) Self() Update[P] { return v.members[v.self] }

// Member returns what the view holds of a member: the zero Update if it is unknown.
func (v *View[P]) Member(id string) Update[P] { return v.members[id] }

// Status returns a member's status, which may be Unknown.
func (v *View[P]) Status(id string) Status { return v.members[id].Status }

// Incarnation returns a member's incarnation, and whether the member is known.
func (v *View[P]) Incarnation(id string) (uint64, bool) {
	u, ok := v.members[id]
	return u.Incarnation, ok
}

// Attributes returns a member's attributes, which are empty if it is unknown.
func (v *View[P]) Attributes(id string) Attributes { return v.members[id].Attributes }

// Len counts the members, dead ones included.
func (v *View[P]) Len() int { return len(v.members) }

// AliveMembers returns the sorted ids of the members that are Alive.
func (v *View[P]) AliveMembers() []string {
	ids := make([]string, 0, len(v.members))
	for id, u := range v.members {
		if u.Status == Alive {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// Updates returns the whole view, sorted by id.
func (v *View[P]) Updates() []Update[P] {
	updates := make([]Update[P], 0, len(v.members))
	for _, id := range slices.Sorted(maps.Keys(v.members)) {
		updates = append(updates, v.members[id])
	}
	return updates
}

// Digest is equal for views that agree on every member that either holds alive or suspect. The dead
// are left out because views forget them at different times.
func (v *View[P]) Digest() uint64 { return v.digest }

func fingerprint[P comparable](u Update[P]) uint64 {
	if u.Status != Alive && u.Status != Suspect {
		return 0
	}
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 64), u.Incarnation)
	return xxhash.Sum64(append(append(b, byte(u.Status)), u.ID...))
}
