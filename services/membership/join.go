package membership

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
)

const (
	// firstJoinWait is short because processes that start together miss each other by milliseconds.
	firstJoinWait = 5 * time.Millisecond
	// The wait doubles up to aloneJoinWait while the member knows no other, and then to joinedJoinWait.
	aloneJoinWait  = 500 * time.Millisecond
	joinedJoinWait = 5 * time.Second
)

// rejoin calls on peers that are remembered from before a restart, so that it needs no seed.
func (s *Service) rejoin(ctx context.Context) {
	for _, target := range append(s.roster.pickLive(fanout), s.roster.pickDead(fanout)...) {
		s.startSync(ctx, target)
	}
}

// joinLoop keeps this member in touch with whoever is behind a seed. It never ends: the name may
// come to mean other members, and a seed that returns on an empty disk knows nobody.
func (s *Service) joinLoop(ctx context.Context, seed string) {
	var met map[string]string
	warned := false
	for wait := firstJoinWait; ; {
		var err error
		met, err = s.join(ctx, seed, met)
		switch {
		case err == nil:
			warned = false
		case !warned && wait >= aloneJoinWait && ctx.Err() == nil:
			warned = true
			s.log.Warn("cannot join a seed; still trying", "seed", seed, "error", err)
		}
		if !notify.Wait(ctx, nil, wait) {
			return
		}
		if wait = min(2*wait, joinedJoinWait); s.roster.census().alive == 1 {
			wait = min(wait, aloneJoinWait)
		}
	}
}

// join resolves a seed and syncs with a few of its addresses at which no live member has been met.
// It takes and returns the node id last met at each address.
func (s *Service) join(ctx context.Context, seed string, met map[string]string) (map[string]string, error) {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return met, err
	}
	lookup, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	hosts, err := s.cfg.Resolve(lookup, host)
	if err != nil {
		return met, err
	}

	stillMet := map[string]string{}
	var strangers []string
	for _, i := range rand.Perm(len(hosts)) {
		address := net.JoinHostPort(hosts[i], port)
		if s.roster.inTouch(met[address]) {
			stillMet[address] = met[address]
		} else if len(strangers) < fanout {
			strangers = append(strangers, address)
		}
	}

	ids, errs := make([]string, len(strangers)), make([]error, len(strangers))
	var syncs sync.WaitGroup
	for i, address := range strangers {
		syncs.Go(func() { ids[i], errs[i] = s.sync(ctx, rpc.Target{Addr: address}) })
	}
	syncs.Wait()
	for i, address := range strangers {
		if errs[i] == nil {
			stillMet[address] = ids[i]
		}
	}
	if len(stillMet) > 0 {
		// A name such as localhost has addresses on which nothing listens.
		return stillMet, nil
	}
	return stillMet, errors.Join(errs...)
}
