package rafthost

import (
	"cmp"
	"context"
	"errors"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

// patience is how long a move waits for an obstacle to go away before it reports it.
const patience = 3 * time.Second

type guardedRequest interface {
	GetVnode() uint32
	GetEpoch() *topologyv1.Epoch
}

// steer takes a move's steps for as long as this node leads, and otherwise passes the call to the
// leader. Each node that passes it on knows of a later term than the last, so it cannot go round.
func (h *Host) steer[Req guardedRequest, Res any](
	ctx context.Context, req Req, res *Res,
	forward func(peerClient, context.Context, Req) (*Res, error), next func(*replica) step,
) (*Res, error) {
	m := move{epoch: ring.EpochFromProto(req.GetEpoch()), next: next}
	g, ok := h.Group(req.GetVnode())
	if !ok {
		return nil, noReplica(h.cfg.Node, req.GetVnode())
	}
	for lastProgress := time.Now(); ctx.Err() == nil; {
		if leader := cmp.Or(g.Leader(), m.heir); leader != "" && leader != h.cfg.Node {
			client, err := h.cfg.Dial(rpc.Control, leader)
			if err != nil {
				return nil, verdict(err)
			}
			res, err := forward(replicationv1connect.NewPeerVnodeServiceClient(client), ctx, req)
			return res, verdict(err)
		}
		switch s := m.take(ctx, g); {
		case s.done:
			return res, nil
		case s.refusal != nil:
			return nil, verdict(s.refusal)
		case s.obstacle == "":
			lastProgress = time.Now()
			if s.propose != nil {
				continue
			}
		case time.Since(lastProgress) > patience:
			return nil, connect.Errorf(connect.CodeUnavailable, "vnode %d: %s", g.vnode, s.obstacle)
		}
		notify.Wait(ctx, nil, pollEvery)
	}
	return nil, verdict(ctx.Err())
}

// move is the progress of one call on one node.
type move struct {
	epoch ring.Epoch
	next  func(*replica) step
	// raisedIn is the term in which the call has committed its epoch. That also proves that the
	// roster which it goes on to judge is not a deposed leader's.
	raisedIn uint64
	// heir is a voter to go on with, once the move has deleted the replica that it began on.
	heir string
}

// take works out the next step, and makes its proposal if it has one.
func (m *move) take(ctx context.Context, g *Group) step {
	var s step
	var term uint64
	var heir string
	err := g.host.call(ctx, func() error {
		r := g.replica
		if r.tenure == nil {
			s = blocked("it has no leader")
			heir = roster.FromProto(g.host.records[g.vnode].GetTombstone()).First(roster.Voter).GetNode()
			return nil
		}
		if _, err := r.roster.Raise(m.epoch); err != nil {
			return err
		}
		if term = r.tenure.term; term == m.raisedIn {
			s = m.next(r)
		} else {
			s = step{propose: &replicationv1.RaftProposal{}}
		}
		return nil
	})
	if err == nil && s.propose != nil {
		s.propose.Epoch = m.epoch.Proto()
		if _, err = g.propose(ctx, s.propose); err == nil {
			m.raisedIn = term
		}
	}
	switch {
	case err == nil:
		m.heir = heir
		return s
	case errors.Is(err, ErrStaleEpoch), errors.Is(err, errStopped):
		return step{refusal: err}
	}
	return blocked("%v", err) // dropped, overtaken, deposed or in doubt: look again
}
