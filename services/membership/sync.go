package membership

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
)

// sync trades whole views and rings with a member, or with whoever listens at an address, and
// returns its id.
func (s *Service) sync(ctx context.Context, target rpc.Target) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	// The first try only carries the ring across when one side is new to the cluster.
	for range 2 {
		sent := s.sign(s.roster.tellAll())
		res, err := s.peer(target).Sync(ctx, &membershipv1.SyncRequest{Gossip: sent})
		if err != nil {
			return "", err
		}
		reply := res.GetGossip()
		if err := s.receive(reply, target.Node); err != nil {
			return "", err
		}
		from := reply.GetFrom().GetId()
		if s.rings.current().differs(reply.GetRing()) {
			s.reconcileRing(ctx, rpc.Target{Node: from, Addr: target.Addr}, reply.GetRing())
		}
		if sent.GetCluster() == reply.GetCluster() {
			return from, nil
		}
	}
	return "", errors.New("one of the two members has not been able to take the other's ring")
}

func (h gossipHandler) Sync(_ context.Context, req *membershipv1.SyncRequest) (*membershipv1.SyncResponse, error) {
	if err := h.receive(req.GetGossip(), ""); err != nil {
		return nil, err
	}
	reply := &membershipv1.Gossip{}
	if req.GetGossip().GetCluster() == h.rings.current().cluster {
		reply = h.roster.tellAll()
	}
	return &membershipv1.SyncResponse{Gossip: h.sign(reply)}, nil
}

func (s *Service) startSync(ctx context.Context, target rpc.Target) {
	s.tasks.Go(func() {
		if _, err := s.sync(ctx, target); err != nil {
			s.log.Debug("cannot sync", "id", target.Node, "address", target.Addr, "error", err)
		}
	})
}

// repairLoop mends what probes and rumours cannot. It calls on the dead, which is how the sides of a
// partition find each other again, syncs now and then, and forgets members that have expired.
func (s *Service) repairLoop(ctx context.Context) {
	// The random start spreads the syncs of members that started together.
	progress := rand.Float64()
	for notify.Wait(ctx, nil, repairInterval) {
		s.roster.forget(s.expired)
		if census := s.roster.census(); rand.IntN(census.alive) < fanout*census.dead {
			// These odds keep the calls on one dead member to a few a second in a cluster of any size.
			for _, target := range s.roster.pickDead(1) {
				s.tasks.Go(func() { s.revive(ctx, target) })
			}
		}
		if progress += float64(repairInterval) / float64(s.perMembers(fullSyncInterval, 10)); progress >= 1 {
			progress = 0
			for _, target := range s.roster.pickLive(1) {
				s.startSync(ctx, target)
			}
		}
	}
}

// revive syncs with a member held dead if it answers a ping, which costs far less when it does not.
func (s *Service) revive(ctx context.Context, target rpc.Target) {
	call, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	if _, err := s.ping(call, target); err == nil {
		s.startSync(ctx, target)
	}
}

// perMembers lengthens the interval of work that grows with the cluster, once that has more than
// the given number of members, so that its cost per second stays flat.
func (s *Service) perMembers(interval time.Duration, members int) time.Duration {
	return max(interval, interval*time.Duration(s.roster.census().total())/time.Duration(members))
}
