package coordinator

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"

	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
)

// freezeLimit is how long an arc may stay frozen. It is less than a routed call's patience,
// so that callers see a wait and no error even when a split is abandoned.
const freezeLimit = 5 * time.Second

// SplitVnode takes a split from wherever it stands to its outcome.
func (s *Service) SplitVnode(ctx context.Context, req *replicationv1.SplitVnodeRequest) (*replicationv1.SplitVnodeResponse, error) {
	c, err := s.coordinator(ctx)
	if err != nil {
		return nil, err
	}
	epoch, target := ring.EpochFromProto(req.GetEpoch()), req.GetTarget()
	err = c.proposeAs(ctx, epoch, &replicationv1.Command{Change: &replicationv1.Command_FreezeArc{
		FreezeArc: &replicationv1.VnodeSplit{Target: target, Token: req.GetToken(), Nodes: req.GetNodes()},
	}})
	if err != nil {
		return nil, err
	}
	if parts := c.Machine.FrozenParts(target); parts != nil {
		for _, part := range parts {
			install := &replicationv1.InstallArcRequest{Vnode: target, Nodes: req.GetNodes(), Step: &replicationv1.InstallArcRequest_Part{Part: part}}
			if _, err := s.Peers.InstallArc(ctx, install); err != nil {
				return nil, connect.Errorf(connect.CodeUnavailable, "copy the arc to vnode %d: %v", target, err)
			}
		}
		if err := c.proposeAs(ctx, epoch, &replicationv1.Command{Change: &replicationv1.Command_ReleaseArc{ReleaseArc: target}}); err != nil {
			return nil, err
		}
	}
	return &replicationv1.SplitVnodeResponse{Released: c.Machine.Released(target)}, c.finishSplit(ctx)
}

// AbortSplit decides a split against its release, unless it is decided already.
func (s *Service) AbortSplit(ctx context.Context, req *replicationv1.AbortSplitRequest) (*replicationv1.AbortSplitResponse, error) {
	c, err := s.coordinator(ctx)
	if err != nil {
		return nil, err
	}
	err = c.proposeAs(ctx, ring.EpochFromProto(req.GetEpoch()), abortSplit(req.GetTarget()))
	return &replicationv1.AbortSplitResponse{Released: c.Machine.Released(req.GetTarget())}, err
}

func abortSplit(target uint32) *replicationv1.Command {
	return &replicationv1.Command{Change: &replicationv1.Command_AbortSplit{AbortSplit: target}}
}

// InstallArc is the target's side of a split.
func (s *Service) InstallArc(ctx context.Context, req *replicationv1.InstallArcRequest) (*replicationv1.InstallArcResponse, error) {
	c, err := s.coordinator(ctx)
	if err != nil {
		return nil, err
	}
	cmd := &replicationv1.Command{Change: &replicationv1.Command_Install{Install: req.GetPart()}}
	if req.GetActivate() {
		cmd.Change = &replicationv1.Command_Activate{Activate: true}
	}
	_, err = c.propose(ctx, cmd)
	return &replicationv1.InstallArcResponse{}, err
}

// finishSplit has the target of a released split serve.
func (c *Coordinator) finishSplit(ctx context.Context) error {
	split := c.Machine.Split()
	if !split.GetReleased() {
		return nil
	}
	if topology, _ := c.service.Directory.Ring(); !topology.Retired(split.GetTarget()) { // by a recovery
		_, err := c.service.Peers.InstallArc(ctx, &replicationv1.InstallArcRequest{
			Vnode: split.GetTarget(), Nodes: split.GetNodes(), Step: &replicationv1.InstallArcRequest_Activate{Activate: true},
		})
		if err != nil {
			return connect.Errorf(connect.CodeUnavailable, "activate vnode %d: %v", split.GetTarget(), err)
		}
	}
	_, err := c.propose(ctx, &replicationv1.Command{Change: &replicationv1.Command_FinishSplit{FinishSplit: split.GetTarget()}})
	return err
}

// freeze is when this coordinator first saw a split under way.
type freeze struct {
	target uint32
	since  time.Time
}

type splitKey struct{}

// tendSplit keeps a split from waiting on a rebalancer that has gone: it finishes one that was
// released, and aborts one that stays frozen.
func (c *Coordinator) tendSplit(seen freeze) freeze {
	switch split := c.Machine.Split(); {
	case split == nil:
	case split.GetReleased():
		c.background(splitKey{}, "finish a split", c.finishSplit)
	case split.GetTarget() != seen.target:
		return freeze{split.GetTarget(), time.Now()}
	case time.Since(seen.since) >= freezeLimit:
		c.background(splitKey{}, "abort a split", func(ctx context.Context) error {
			_, err := c.propose(ctx, abortSplit(seen.target))
			return err
		})
	}
	return seen
}
