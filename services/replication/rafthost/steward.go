package rafthost

import (
	"context"
	"errors"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/rafthost/resume"
	"github.com/braid/braid/services/replication/rafthost/roster"
)

// steward serves PeerVnodeService. The calls here act on this node; those in moves.go on a group.
type steward struct{ *Host }

func (s steward) FormVnode(ctx context.Context, req *replicationv1.FormVnodeRequest) (*replicationv1.FormVnodeResponse, error) {
	founders, err := roster.Found(req)
	if err != nil {
		return nil, connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	if founders.On(s.cfg.Node) == nil {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "node %s is not among the founders of vnode %d", s.cfg.Node, req.Vnode)
	}
	genesis := &replicationv1.VnodeSnapshot{Index: genesisIndex, Term: genesisTerm, Roster: founders.Proto(), Machine: s.cfg.Genesis(req)}
	res := &replicationv1.FormVnodeResponse{}
	err = s.durably(ctx, req.Vnode, func() error {
		return resume.Or(s.records[req.Vnode], resume.AnyReplica, func() error {
			res.Formed = true
			return s.create(req.Vnode, genesis, genesisTerm)
		})
	})
	if err != nil && !errors.Is(err, resume.ErrDeleted) {
		return nil, verdict(err)
	}
	return res, nil
}

func (s steward) DeleteVnode(ctx context.Context, req *replicationv1.DeleteVnodeRequest) (*replicationv1.DeleteVnodeResponse, error) {
	err := s.durably(ctx, req.Vnode, func() error { return s.dissolve(req.Vnode, ring.EpochFromProto(req.Epoch)) })
	return &replicationv1.DeleteVnodeResponse{}, verdict(err)
}

func (s steward) ForceRecover(ctx context.Context, req *replicationv1.ForceRecoverRequest) (*replicationv1.ForceRecoverResponse, error) {
	epoch := ring.EpochFromProto(req.Epoch)
	res := &replicationv1.ForceRecoverResponse{}
	canVote := func(node string) bool { return s.up(node) && !slices.Contains(req.Absent, node) }
	err := s.poll(ctx, func() (bool, error) {
		r, record := s.replicas[req.Vnode], s.records[req.Vnode]
		if r == nil && (record == nil || record.Tombstone != nil) {
			return false, noReplica(s.cfg.Node, req.Vnode)
		} else if r == nil {
			return false, nil // its successor is being made
		}
		if _, err := r.roster.Raise(epoch); err != nil {
			return false, err
		}
		switch {
		case r.roster.Quorum(func(node string) bool { return node == s.cfg.Node }):
			res.Status = r.status()
			return r.tenure != nil && r.tenure.established, nil
		case r.roster.Quorum(canVote) || r.group.Leader() != "":
			return false, refuse("vnode %d still has a majority of its voters: remove the lost ones in the ordinary way", req.Vnode)
		}
		if r.advance(); r.writes > 0 {
			return false, nil
		}
		return false, r.recoverAlone(epoch, req.Command)
	})
	if err != nil {
		return nil, verdict(err)
	}
	return res, nil
}

func refuse(format string, args ...any) error {
	return connect.Errorf(connect.CodeFailedPrecondition, format, args...)
}

func noReplica(node string, vnode uint32) error {
	return connect.Errorf(connect.CodeNotFound, "node %s has no replica of vnode %d", node, vnode)
}

// verdict gives a handler's error its code.
func verdict(err error) error {
	if _, coded := errors.AsType[*connect.Error](err); coded || err == nil {
		return rpc.Relay(err)
	}
	code := connect.CodeUnavailable
	switch {
	case errors.Is(err, context.Canceled):
		code = connect.CodeCanceled
	case errors.Is(err, context.DeadlineExceeded):
		code = connect.CodeDeadlineExceeded
	case errors.Is(err, ErrStaleEpoch):
		code = connect.CodeAborted
	case errors.Is(err, resume.ErrDeleted):
		code = connect.CodeNotFound
	}
	return connect.NewError(code, err.Error())
}
