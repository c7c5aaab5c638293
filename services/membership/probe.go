package membership

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/swim"
)

// probeLoop probes one peer in each interval, and syncs with it when their views have drifted apart.
func (s *Service) probeLoop(ctx context.Context) {
	var nextSync time.Time
	// Members that start together must not probe in step.
	for wait := rand.N(probeInterval); notify.Wait(ctx, nil, wait); {
		start, health := time.Now(), s.roster.localHealth()
		if peer, ok := s.roster.nextProbe(); ok {
			reply := s.probe(ctx, peer, health)
			if reply != nil && s.roster.diverged(reply) && start.After(nextSync) {
				nextSync = start.Add(s.perMembers(time.Second, 100))
				s.startSync(ctx, targetOf(peer))
			}
		}
		wait = health.Stretch(probeInterval) - time.Since(start)
	}
}

// attempt is the result of one try to reach a probed peer.
type attempt struct {
	reached bool
	// reply is the peer's gossip, if it answered a direct ping.
	reply *membershipv1.Gossip
	// unheard is set when a member that was asked to help did not answer itself.
	unheard bool
}

// probe pings a peer. If that fails or takes long, it pings again and asks other members to, and
// accuses the peer when none of them gets through. It returns the peer's gossip, if any came.
func (s *Service) probe(ctx context.Context, peer update, health swim.Health) *membershipv1.Gossip {
	round, cancel := context.WithTimeout(ctx, health.Stretch(probeInterval))
	defer cancel()
	target := targetOf(peer)
	attempts := make(chan attempt, 2+fanout)
	pending := 0
	try := func(f func() attempt) {
		pending++
		s.tasks.Go(func() { attempts <- f() })
	}
	direct := func() attempt {
		reply, err := s.pingAndReconcile(ctx, round, target)
		return attempt{reached: err == nil, reply: reply}
	}

	try(direct)
	var result attempt
	select {
	case result = <-attempts:
		pending--
	case <-time.After(health.Stretch(probeTimeout)):
	}
	unheard := false
	if !result.reached && round.Err() == nil {
		try(direct)
		helpers := slices.DeleteFunc(s.roster.pickLive(fanout+1), func(t rpc.Target) bool { return t == target })
		for _, helper := range helpers[:min(fanout, len(helpers))] {
			try(func() attempt { return s.pingThrough(round, helper, target) })
		}
		unheard = len(helpers) == 0
	}
	for ; !result.reached && pending > 0; pending-- {
		result = <-attempts
		unheard = unheard || result.unheard
	}

	switch {
	case ctx.Err() != nil:
	case result.reached:
		s.metrics.probed(ctx, result)
		s.roster.probeAnswered()
	default:
		s.metrics.probed(ctx, result)
		s.roster.probeFailed(peer, unheard)
		s.startPing(ctx, target) // a peer that was only slow can refute at once
	}
	return result.reply
}

func (s *Service) pingThrough(ctx context.Context, helper, target rpc.Target) attempt {
	deadline, _ := ctx.Deadline()
	res, err := s.peer(helper).PingFor(ctx, &membershipv1.PingForRequest{
		Node:    target.Node,
		Address: target.Addr,
		Timeout: durationpb.New(time.Until(deadline) * 3 / 4),
	})
	return attempt{reached: res.GetReached(), unheard: err != nil}
}

func (h gossipHandler) PingFor(ctx context.Context, req *membershipv1.PingForRequest) (*membershipv1.PingForResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, min(req.GetTimeout().AsDuration(), exchangeTimeout))
	defer cancel()
	_, err := h.ping(ctx, rpc.Target{Node: req.GetNode(), Addr: req.GetAddress()})
	return &membershipv1.PingForResponse{Reached: err == nil}, nil
}

// verdictLoop decides on each suspect whose time is up.
func (s *Service) verdictLoop(ctx context.Context) {
	for ctx.Err() == nil {
		expired, next := s.roster.expireSuspicions()
		for _, peer := range expired {
			s.tasks.Go(func() { s.judge(ctx, peer) })
		}
		select {
		case <-next:
		case <-s.roster.suspected:
		case <-ctx.Done():
		}
	}
}

// judge gives a suspect a last ping, because this member may have missed the refutation, or have
// been paused itself.
func (s *Service) judge(ctx context.Context, peer update) {
	last, cancel := context.WithTimeout(ctx, s.roster.localHealth().Stretch(probeTimeout))
	defer cancel()
	if _, err := s.ping(last, targetOf(peer)); err == nil {
		s.roster.reprieve(peer.ID)
	} else if ctx.Err() == nil && s.roster.condemn(peer) {
		s.metrics.deaths.Add(ctx, 1)
	}
}
