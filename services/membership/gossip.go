package membership

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/pkg/swim"
)

// gossipHandler serves PeerGossipService.
type gossipHandler struct{ *Service }

func (s *Service) peer(target rpc.Target) membershipv1connect.PeerGossipServiceClient {
	return membershipv1connect.NewPeerGossipServiceClient(s.cfg.Dial(rpc.Gossip, target))
}

// sign adds what every message says of its sender.
func (s *Service) sign(gossip *membershipv1.Gossip) *membershipv1.Gossip {
	s.roster.sign(gossip)
	held := s.rings.current()
	gossip.Cluster, gossip.Ring = held.cluster, held.stamp
	return gossip
}

// receive takes in gossip. It refuses that of another cluster, or of another member than the one
// that was called: whoever took over a member's address must not keep it alive.
func (s *Service) receive(gossip *membershipv1.Gossip, called string) error {
	if from := gossip.GetFrom().GetId(); called != "" && from != called {
		return fmt.Errorf("node %s answered in place of %s", from, called)
	}
	held := s.rings.current()
	// A new node and a formed cluster ignore each other's members until the ring has passed between
	// them, so that a node which is pointed at two clusters shows up in one.
	if gossip.GetCluster() == held.cluster {
		s.roster.hear(gossip, s.expired)
	}
	return held.admit(gossip.GetCluster())
}

// expired reports whether a member has been dead long enough to forget. One that stores data is
// kept until the ring has removed it, since it has yet to be replaced.
func (s *Service) expired(u update, deadFor time.Duration) bool {
	if s.rings.current().topology.State(u.ID) == ring.Removed {
		return deadFor >= forgetRemovedAfter
	}
	return deadFor >= forgetStatelessAfter && !u.Profile.services.has(membershipv1.Service_SERVICE_REPLICATION)
}

// ping trades news with a member, and returns its gossip.
func (s *Service) ping(ctx context.Context, target rpc.Target) (*membershipv1.Gossip, error) {
	res, err := s.peer(target).Ping(ctx, &membershipv1.PingRequest{Gossip: s.sign(s.roster.tellNews(target.Node))})
	if err != nil {
		return nil, err
	}
	if err := s.receive(res.GetGossip(), target.Node); err != nil {
		return nil, err
	}
	return res.GetGossip(), nil
}

func (h gossipHandler) Ping(_ context.Context, req *membershipv1.PingRequest) (*membershipv1.PingResponse, error) {
	// Choosing the rumours first keeps the caller's own from being echoed. Signing last lets the
	// answer carry a refutation.
	reply := h.roster.tellNews(req.GetGossip().GetFrom().GetId())
	if err := h.receive(req.GetGossip(), ""); err != nil {
		return nil, err
	}
	return &membershipv1.PingResponse{Gossip: h.sign(reply)}, nil
}

// pingAndReconcile pings within call. If the rings differ it merges them in the background, within run.
func (s *Service) pingAndReconcile(run, call context.Context, target rpc.Target) (*membershipv1.Gossip, error) {
	reply, err := s.ping(call, target)
	if err == nil && s.rings.current().differs(reply.GetRing()) {
		s.tasks.Go(func() { s.reconcileRing(run, target, reply.GetRing()) })
	}
	return reply, err
}

// startPing passes news to a member without waiting, and draws no conclusion from silence.
func (s *Service) startPing(ctx context.Context, target rpc.Target) {
	s.tasks.Go(func() {
		call, cancel := context.WithTimeout(ctx, probeInterval)
		defer cancel()
		_, _ = s.pingAndReconcile(ctx, call, target)
	})
}

// spreadLoop pushes news out as soon as there is any, instead of leaving it to the pace of probes.
func (s *Service) spreadLoop(ctx context.Context) {
	for {
		select {
		case <-s.roster.news:
		case <-ctx.Done():
			return
		}
		for s.roster.hasNews() || s.ringPushes.Load() > 0 {
			targets := s.roster.pickLive(fanout)
			if len(targets) == 0 {
				break // meeting a member is news, which raises the signal again
			}
			s.ringPushes.Add(-int64(len(targets)))
			for _, target := range targets {
				s.startPing(ctx, target)
			}
			if !notify.Wait(ctx, nil, spreadInterval) {
				return
			}
		}
	}
}

// pushRing has the stamp of a new ring spread like a rumour. The ring itself then travels only to
// members that lack it.
func (s *Service) pushRing() {
	s.ringPushes.Store(int64(swim.Transmissions(s.roster.census().alive)))
	s.roster.news.Raise()
}

// leave tells enough members of this one's end that all of them hear of it.
func (s *Service) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	s.roster.leave()
	var pings sync.WaitGroup
	for _, target := range s.roster.pickLive(swim.Transmissions(s.roster.census().alive)) {
		// A member that does not get it will find out by probing.
		pings.Go(func() { _, _ = s.ping(ctx, target) })
	}
	pings.Wait()
}
