package membership

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/swim"
)

// tellNews returns the gossip for a ping to a member, or for the answer to one.
func (r *roster) tellNews(to string) *membershipv1.Gossip {
	r.mu.Lock()
	defer r.mu.Unlock()
	ids := r.rumours.Take(rumoursPerPing, swim.Transmissions(r.liveCount()))
	// The accused hears of it in every message, since it alone can refute.
	if r.view.Status(to) > swim.Alive && !slices.Contains(ids, to) {
		ids = append(ids, to)
	}
	gossip := &membershipv1.Gossip{}
	for _, id := range ids {
		r.tell(gossip, r.view.Member(id))
	}
	return gossip
}

// tellAll returns the gossip for a sync.
func (r *roster) tellAll() *membershipv1.Gossip {
	r.mu.Lock()
	defer r.mu.Unlock()
	gossip := &membershipv1.Gossip{}
	for _, u := range r.view.Updates() {
		r.tell(gossip, u)
	}
	return gossip
}

// tell adds a rumour about a peer. This member's own state goes in by sign.
func (r *roster) tell(gossip *membershipv1.Gossip, u update) {
	if u.Status == swim.Unknown || u.ID == r.announced.ID {
		return
	}
	rumour := &membershipv1.Rumour{Member: toMember(u)}
	switch u.Status {
	case swim.Suspect:
		rumour.Accusers = slices.Clone(r.suspicions[u.ID].Accusers())
	case swim.Dead:
		rumour.DeadFor = durationpb.New(time.Since(r.deadSince[u.ID]))
	}
	gossip.Rumours = append(gossip.Rumours, rumour)
}

func (r *roster) sign(gossip *membershipv1.Gossip) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gossip.From, gossip.ViewDigest = toMember(r.announced), r.view.Digest()
}

// hear takes in a peer's gossip. It does not bring back a dead member that has expired.
func (r *roster) hear(gossip *membershipv1.Gossip, expired func(update, time.Duration) bool) {
	r.mu.Lock()
	defer r.unlock()
	r.settle(r.view.Apply(toUpdate(gossip.GetFrom())), true)

	rumours := gossip.GetRumours()
	updates := make([]update, len(rumours))
	deadFor := map[string]time.Duration{}
	for i, rumour := range rumours {
		u, age := toUpdate(rumour.GetMember()), max(0, rumour.GetDeadFor().AsDuration())
		switch {
		case u.Status != swim.Dead:
		case r.view.Status(u.ID) == swim.Unknown && expired(u, age):
			continue
		case r.heardAlive(u.ID) && !u.Left:
			// The sender may be the one that was cut off. Every member reaches its own verdict.
			u.Status = swim.Suspect
		default:
			deadFor[u.ID] = age
		}
		updates[i] = u
	}

	// Members first met in a large sync are news to this member only.
	bulk := len(rumours) > 2*rumoursPerPing
	for _, e := range r.view.Merge(updates) {
		r.settle(e, !bulk || e.Before.Incarnation > 0)
		if since, dead := r.deadSince[e.Update.ID]; dead {
			r.deadSince[e.Update.ID] = since.Add(-deadFor[e.Update.ID])
		}
	}
	for i, u := range updates {
		if u.Status == swim.Suspect {
			r.second(u, rumours[i].GetAccusers(), rumours[i].GetMember().GetStatus() == membershipv1.Status_STATUS_DEAD)
		}
	}
}

// hasNews reports whether a rumour is waiting to be passed on.
func (r *roster) hasNews() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rumours.Len() > 0
}

// diverged reports whether a peer's view differs in a way that no rumour under way will mend.
func (r *roster) diverged(gossip *membershipv1.Gossip) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return gossip.GetViewDigest() != r.view.Digest() && len(gossip.GetRumours()) == 0 && r.rumours.Len() == 0
}
