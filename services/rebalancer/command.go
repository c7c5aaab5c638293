package rebalancer

import (
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/pkg/rebalance"
	"github.com/braid/braid/services/rebalancer/survey"
)

const (
	// commandTimeout outlasts an election or two.
	commandTimeout = 5 * time.Second
	// copyTimeout bounds a command that copies a vnode's state. The copy goes on afterwards, and
	// the next attempt finds it further along.
	copyTimeout = 20 * time.Second

	firstRetry = 10 * time.Millisecond
	lastRetry  = 500 * time.Millisecond
)

func (s *Service) vnodesOn(node string) replicationv1connect.PeerVnodeServiceClient {
	return replicationv1connect.NewPeerVnodeServiceClient(survey.Peer(s.dir, node))
}

func (s *Service) coordinatorOn(node string) replicationv1connect.PeerCoordinatorServiceClient {
	return replicationv1connect.NewPeerCoordinatorServiceClient(survey.Peer(s.dir, node))
}

// command sends a command, which must be safe to repeat, to a group's replicas in turn until it
// succeeds, is refused, or timeout has passed.
func command[R any](ctx context.Context, timeout time.Duration, replicas []string, send func(ctx context.Context, node string) (R, error)) (R, error) {
	var none R
	if len(replicas) == 0 {
		return none, errors.New("none of its replicas is up")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for i, wait := 0, firstRetry; ; i, wait = i+1, min(2*wait, lastRetry) {
		result, err := send(ctx, replicas[i%len(replicas)])
		switch code := connect.CodeOf(err); {
		case err == nil:
			return result, nil
		case code == connect.CodeAborted, code == connect.CodeInvalidArgument, code == connect.CodeFailedPrecondition, !notify.Wait(ctx, nil, wait):
			return none, err
		}
	}
}

// contacts lists the group's replicas that are up, its leader first.
func contacts(picture *survey.Survey, g rebalance.Group) []string {
	return inFront(g.Leader, slices.DeleteFunc(slices.Concat(g.Voters, g.Learners), func(id string) bool { return !picture.Up(id) }))
}

func majority[V any](nodes []string, answered map[string]V) bool {
	count := 0
	for _, id := range nodes {
		if _, ok := answered[id]; ok {
			count++
		}
	}
	return 2*count > len(nodes)
}
