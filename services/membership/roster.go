package membership

import (
	"cmp"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/swim"
)

// roster is the view together with the clocks and queues that follow from it. Its methods do no I/O:
// they raise a signal for the loop that has work to do.
type roster struct {
	log *slog.Logger

	news, suspected, unsaved notify.Signal
	changes                  notify.Broadcast

	mu   sync.Mutex
	view *swim.View[profile]
	// announced is what others are told of this member. It is view.Self, unless that has passed
	// reserved, the highest incarnation that the disk covers.
	announced update
	reserved  uint64

	rumours    swim.Rumours
	health     swim.Health
	suspicions map[string]*suspicion // has exactly the suspects
	deadSince  map[string]time.Time  // has exactly the dead peers
	livePeers  []string              // nil when it must be computed again
	probeOrder []string              // the rest of this round, next last
	transcript []effect              // what unlock will log
}

// newRoster announces nothing until reserve has been called.
func newRoster(log *slog.Logger, self update, remembered []update) *roster {
	r := &roster{
		log:        log,
		news:       notify.NewSignal(),
		suspected:  notify.NewSignal(),
		unsaved:    notify.NewSignal(),
		suspicions: map[string]*suspicion{},
		deadSince:  map[string]time.Time{},
		view: swim.New(self.ID, swim.Options[profile]{
			Incarnation: self.Incarnation,
			Attributes:  self.Attributes,
			Profile:     self.Profile,
			Peers:       remembered,
		}),
	}
	for _, peer := range remembered {
		if peer.Status == swim.Dead {
			// The count starts again: time that this process was down says nothing about the peer.
			r.view.Confirm(peer.ID)
			r.deadSince[peer.ID] = time.Now()
		}
	}
	return r
}

// unlock ends a section that may have changed the view, and logs the changes outside the lock.
func (r *roster) unlock() {
	transcript := r.transcript
	r.transcript = nil
	r.mu.Unlock()
	for _, e := range transcript {
		u := e.Update
		switch {
		case e.Outcome == swim.Refuted:
			r.log.Info("refuted a rumour about this member", "incarnation", u.Incarnation)
		case live(u.Status) && live(e.Before.Status):
			r.log.Debug("member is "+u.Status.String(), "member", u.Profile.name, "id", u.ID)
		default:
			r.log.Info("member is "+u.Status.String(), "member", u.Profile.name, "id", u.ID,
				"address", u.Profile.peerAddress, "left", u.Left)
		}
	}
}

// settle brings the rest of the roster in line with one change of the view.
func (r *roster) settle(e effect, spread bool) {
	if e.Outcome == swim.Ignored {
		return
	}
	u := e.Update
	if e.Outcome == swim.Refuted || u.Status != e.Before.Status {
		r.transcript = append(r.transcript, e)
	}
	if u.ID == r.announced.ID {
		if e.Outcome == swim.Refuted {
			r.health = r.health.Worse()
		}
		r.announce()
		r.unsaved.Raise()
		return
	}

	delete(r.suspicions, u.ID)
	delete(r.deadSince, u.ID)
	if live(u.Status) != live(e.Before.Status) {
		r.livePeers = nil
		if live(u.Status) {
			r.probeOrder = slices.Insert(r.probeOrder, rand.IntN(len(r.probeOrder)+1), u.ID)
		}
	}
	switch u.Status {
	case swim.Suspect:
		r.suspicions[u.ID] = &suspicion{Suspicion: swim.NewSuspicion(suspicionTimeout, r.liveCount()), since: time.Now()}
		r.suspected.Raise()
	case swim.Dead:
		r.deadSince[u.ID] = time.Now()
	}
	if live(u.Status) != live(e.Before.Status) || u.Profile != e.Before.Profile || !maps.Equal(u.Attributes, e.Before.Attributes) {
		r.unsaved.Raise()
	}
	if spread {
		r.spread(u.ID)
	}
	r.changes.Raise()
}

func (r *roster) spread(id string) {
	r.rumours.Add(id)
	r.news.Raise()
}

func (r *roster) announce() {
	if self := r.view.Self(); self.Overrides(r.announced) && self.Incarnation <= r.reserved {
		r.announced = self
		r.spread(self.ID)
		r.changes.Raise()
	}
}

// reserve records that the disk covers incarnations up to the given one, and holds these attributes.
func (r *roster) reserve(incarnation uint64, attributes swim.Attributes) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reserved = incarnation
	if !maps.Equal(attributes, r.view.Self().Attributes) {
		r.view.SetAttributes(attributes)
	}
	r.announce()
}

func (r *roster) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.Leave()
	r.announce()
}

// forget drops the dead peers that have expired.
func (r *roster) forget(expired func(update, time.Duration) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, since := range r.deadSince {
		if expired(r.view.Member(id), time.Since(since)) {
			r.view.Forget(id)
			delete(r.deadSince, id)
			r.unsaved.Raise()
			r.changes.Raise()
		}
	}
}

// told returns what others may be told of a member.
func (r *roster) told(id string) update {
	if id == r.announced.ID {
		return r.announced
	}
	return r.view.Member(id)
}

func (r *roster) liveCount() int { return r.view.Len() - len(r.deadSince) }

func (r *roster) peers() []string {
	if r.livePeers == nil {
		r.livePeers = slices.DeleteFunc(r.view.AliveMembers(), func(id string) bool { return id == r.announced.ID })
		r.livePeers = slices.AppendSeq(r.livePeers, maps.Keys(r.suspicions))
	}
	return r.livePeers
}

// pick returns up to n of ids at random, and reorders them.
func (r *roster) pick(ids []string, n int) []rpc.Target {
	targets := make([]rpc.Target, min(n, len(ids)))
	for i := range targets {
		j := i + rand.IntN(len(ids)-i)
		ids[i], ids[j] = ids[j], ids[i]
		targets[i] = targetOf(r.view.Member(ids[i]))
	}
	return targets
}

// pickLive returns up to n peers that are not dead, at random.
func (r *roster) pickLive(n int) []rpc.Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pick(r.peers(), n)
}

// pickDead returns up to n dead peers, at random.
func (r *roster) pickDead(n int) []rpc.Target {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pick(slices.Collect(maps.Keys(r.deadSince)), n)
}

// inTouch reports whether a member is live on evidence from this run, rather than remembered.
func (r *roster) inTouch(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.heardAlive(id)
}

func (r *roster) heardAlive(id string) bool {
	incarnation, _ := r.view.Incarnation(id)
	return incarnation > 0 && live(r.view.Status(id))
}

// census counts the members by status, this one included.
type census struct{ alive, suspect, dead int }

func (c census) total() int { return c.alive + c.suspect + c.dead }

func (r *roster) census() census {
	r.mu.Lock()
	defer r.mu.Unlock()
	return census{alive: r.liveCount() - len(r.suspicions), suspect: len(r.suspicions), dead: len(r.deadSince)}
}

// self returns this member as others are told of it.
func (r *roster) self() update {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.announced
}

// attributes returns a copy of a member's attributes.
func (r *roster) attributes(id string) swim.Attributes {
	r.mu.Lock()
	defer r.mu.Unlock()
	attributes := swim.Attributes{}
	maps.Copy(attributes, r.view.Attributes(id))
	return attributes
}

// toSave returns the own incarnation, announced or not, and every peer.
func (r *roster) toSave() (incarnation uint64, peers []*membershipv1.Member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	self := r.view.Self()
	for _, u := range r.view.Updates() {
		if u.ID != self.ID {
			peers = append(peers, toMember(u))
		}
	}
	return self.Incarnation, peers
}

// members returns the list that users see.
func (r *roster) members() []*membershipv1.Member {
	r.mu.Lock()
	defer r.mu.Unlock()
	members := make([]*membershipv1.Member, 0, r.view.Len())
	for _, u := range r.view.Updates() {
		member := toMember(r.told(u.ID))
		if since, dead := r.deadSince[u.ID]; dead {
			member.DeadSince = timestamppb.New(since)
		}
		members = append(members, member)
	}
	slices.SortStableFunc(members, func(a, b *membershipv1.Member) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return members
}
