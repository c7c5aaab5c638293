package membership

import (
	"context"
	"errors"
	"maps"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	"github.com/braid/braid/pkg/swim"
)

// api serves MembershipService.
type api struct{ *Service }

func (a api) ListMembers(context.Context, *membershipv1.ListMembersRequest) (*membershipv1.ListMembersResponse, error) {
	return &membershipv1.ListMembersResponse{Members: a.roster.members(), Self: a.cfg.Node}, nil
}

func (a api) WatchMembers(ctx context.Context, _ *membershipv1.WatchMembersRequest, stream membershipv1connect.MembershipServiceWatchMembersServerStream) error {
	return a.watch(ctx, &a.roster.changes, func() error {
		return stream.Send(&membershipv1.WatchMembersResponse{Members: a.roster.members(), Self: a.cfg.Node})
	})
}

func (a api) SetAttributes(ctx context.Context, req *membershipv1.SetAttributesRequest) (*membershipv1.SetAttributesResponse, error) {
	if node := req.GetNode(); node != "" {
		owner, err := a.findLive(node)
		if err != nil {
			return nil, err
		}
		if owner.GetId() != a.cfg.Node {
			return a.forward(ctx, owner, req)
		}
	}
	err := a.save(ctx, func(attributes swim.Attributes) error {
		for _, key := range req.GetRemove() {
			if _, both := req.GetAttributes()[key]; both {
				return connect.Errorf(connect.CodeInvalidArgument, "attribute %.80q is both set and removed: choose one", key)
			}
			delete(attributes, key)
		}
		maps.Copy(attributes, req.GetAttributes())
		if err := checkAttributes(attributes); err != nil {
			return connect.NewError(connect.CodeInvalidArgument, err.Error())
		}
		return nil
	})
	if _, refused := errors.AsType[*connect.Error](err); refused {
		return nil, err
	}
	if err != nil {
		return nil, connect.Errorf(connect.CodeUnavailable, "node %s cannot store its attributes: %v", a.cfg.Name, err)
	}
	return &membershipv1.SetAttributesResponse{Member: toMember(a.roster.self())}, nil
}

// forward passes the call to the member itself, the only one that may change its attributes.
func (a api) forward(ctx context.Context, owner *membershipv1.Member, req *membershipv1.SetAttributesRequest) (*membershipv1.SetAttributesResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	res, err := membershipv1connect.NewMembershipServiceClient(a.cfg.Dial(rpc.Control, targetOf(toUpdate(owner)))).
		SetAttributes(ctx, &membershipv1.SetAttributesRequest{Node: owner.GetId(), Attributes: req.GetAttributes(), Remove: req.GetRemove()})
	if err != nil {
		return nil, rpc.Relay(err)
	}
	// The caller's next ListMembers should show the change.
	a.roster.hear(&membershipv1.Gossip{From: res.GetMember()}, a.expired)
	return res, nil
}

// findLive returns the one member that has the given id or name and is not dead.
func (a api) findLive(node string) (*membershipv1.Member, error) {
	var found *membershipv1.Member
	var ids []string
	known := false
	for _, member := range a.roster.members() {
		if member.GetId() != node && member.GetName() != node {
			continue
		}
		known = true
		if member.GetStatus() != membershipv1.Status_STATUS_DEAD {
			found, ids = member, append(ids, member.GetId())
		}
	}
	switch {
	case !known:
		return nil, connect.Errorf(connect.CodeNotFound, "no member has the name or id %.80q: `braid cluster members` lists them", node)
	case found == nil:
		return nil, connect.Errorf(connect.CodeFailedPrecondition, "member %q is dead: start it first", node)
	case len(ids) > 1:
		return nil, connect.Errorf(connect.CodeInvalidArgument, "several members are named %q: use one of the ids %s", node, strings.Join(ids, ", "))
	}
	return found, nil
}
