package rebalancer

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/etcd"
	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/services/rebalancer/survey"
)

const (
	// headerForwarded marks a call that has been passed on once, and must go no further.
	headerForwarded = "Braid-To-Holder"
	// succession is how long a command waits for a holder: a dead one's lease, and then some.
	succession = 2 * etcd.LeaseTTL
)

type client = rebalancerv1connect.RebalancerServiceClient

// A command reaches the lease holder in one of two ways: as a method of this process's tenure, or
// as a method of a client.
type method[On, Req, Res any] = func(On, context.Context, Req) (Res, error)

// onWriter runs a command on the ring's writer, once that has taken over a formed ring.
func (s *Service) onWriter[Req, Res any](ctx context.Context, req Req, run method[*tenure, Req, Res], forward method[client, Req, Res]) (res Res, err error) {
	if _, err := s.formedRing(); err != nil {
		return res, err
	}
	asWriter := func(t *tenure, ctx context.Context, req Req) (none Res, _ error) {
		if err := t.takeOver(ctx); err != nil {
			return none, err
		}
		if t.ring.IsZero() {
			return none, errNotWriter
		}
		return run(t, ctx, req)
	}
	return s.onHolder(ctx, succession, s.findWriter, req, asWriter, forward)
}

// onHolder runs a command on the node that find names, and keeps trying for patience while that
// fails for a reason that may pass.
func (s *Service) onHolder[Req, Res any](ctx context.Context, patience time.Duration, find func(context.Context) (string, error),
	req Req, run method[*tenure, Req, Res], forward method[client, Req, Res],
) (Res, error) {
	attempt := func(holder string) (res Res, err error) {
		if holder != s.cfg.Node {
			ctx, info := connect.NewClientContext(ctx)
			info.RequestHeader().Set(headerForwarded, "1")
			res, err = forward(rebalancerv1connect.NewRebalancerServiceClient(survey.Peer(s.dir, holder)), ctx, req)
			return res, rpc.Relay(err)
		}
		t := s.tenure.Load()
		if t == nil {
			return res, verdict(errLeaseLost)
		}
		err = t.do(ctx, func(ctx context.Context) (err error) {
			res, err = run(t, ctx, req)
			return err
		})
		return res, verdict(err)
	}
	if info, ok := connect.CallInfoForServerContext(ctx); ok && info.RequestHeader().Has(headerForwarded) {
		return attempt(s.cfg.Node)
	}

	deadline := time.Now().Add(patience)
	for wait := firstRetry; ; wait = min(2*wait, roundGap) {
		var res Res
		holder, err := find(ctx)
		if err == nil {
			res, err = attempt(holder)
		}
		if connect.CodeOf(err) != connect.CodeUnavailable || time.Now().After(deadline) || !notify.Wait(ctx, nil, wait) {
			return res, err
		}
	}
}

// findWriter names the holder of the lease in the ring's etcd.
func (s *Service) findWriter(ctx context.Context) (string, error) {
	current, _ := s.dir.Ring()
	if own, err := s.describeEtcd(ctx); err == nil && own.ID == current.Etcd() {
		return orVacant(own.Holder)
	}
	for _, lease := range survey.Leases(ctx, s.dir) {
		if lease.GetEtcdId() == current.Etcd() {
			return orVacant(lease.GetHolder())
		}
	}
	return "", connect.Errorf(connect.CodeUnavailable, "no rebalancer can reach the ring's etcd (%s): "+
		"start it, or move to another with `braid cluster adopt`. Producers and consumers are not affected", current.Etcd())
}

func orVacant(holder string) (string, error) {
	if holder == "" {
		return "", connect.NewError(connect.CodeUnavailable, "no rebalancer holds the lease just now: try again")
	}
	return holder, nil
}
