// Package survey asks the nodes, vnodes and rebalancers how they are, and puts the answers into
// one picture for planning and for status.
//
// It only reads. A picture is out of date as soon as it is taken, so no safety rule may rest on
// it alone: the vnodes check each command for themselves.
package survey

import (
	"context"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/pkg/gen/braid/rebalancer/v1/rebalancerv1connect"
	"github.com/braid/braid/pkg/ring"
)

const (
	// Patience is how long an answer that needs no work is waited for.
	Patience = 2 * time.Second
	fanOut   = 64
)

// Directory is the process's view of the members and the ring.
type Directory interface {
	Members() []*membershipv1.Member
	Hosting(membershipv1.Service) []*membershipv1.Member
	Ring() (ring.Topology, bool)
	Client(class rpc.Class, node string) (*connect.Client, error)
}

// Peer returns a client for a node. If its address is unknown, the calls fail.
func Peer(dir Directory, node string) *connect.Client {
	client, err := dir.Client(rpc.Control, node)
	if err != nil {
		return connect.NewClient(unreachable{err})
	}
	return client
}

type unreachable struct{ err error }

func (u unreachable) NewClientStream(context.Context, connect.Spec) (connect.ClientStream, error) {
	return nil, u.err
}

// Hosts returns the ids of the live members that host a service.
func Hosts(dir Directory, service membershipv1.Service) []string {
	var ids []string
	for _, m := range dir.Hosting(service) {
		ids = append(ids, m.GetId())
	}
	return ids
}

// MemberName returns the name of any member, or its id if it is unknown.
func MemberName(members []*membershipv1.Member, id string) string {
	for _, m := range members {
		if m.GetId() == id {
			return m.GetName()
		}
	}
	return id
}

// Each asks about all the keys at once, giving each its own timeout. It returns the answers that
// came, and one of the errors.
func Each[K comparable, V any](ctx context.Context, timeout time.Duration, keys []K, ask func(context.Context, K) (V, error)) (map[K]V, error) {
	var (
		mu      sync.Mutex
		answers = make(map[K]V, len(keys))
		group   errgroup.Group
	)
	group.SetLimit(fanOut)
	for _, key := range keys {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			answer, err := ask(ctx, key)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[key] = answer
			}
			return err
		})
	}
	err := group.Wait()
	return answers, err
}

// Leases returns, by node id, what each live rebalancer whose etcd answers says of it.
func Leases(ctx context.Context, dir Directory) map[string]*rebalancerv1.DescribeLeaseResponse {
	leases, _ := Each(ctx, Patience, Hosts(dir, membershipv1.Service_SERVICE_REBALANCER),
		func(ctx context.Context, node string) (*rebalancerv1.DescribeLeaseResponse, error) {
			return rebalancerv1connect.NewPeerRebalancerServiceClient(Peer(dir, node)).
				DescribeLease(ctx, &rebalancerv1.DescribeLeaseRequest{})
		})
	return leases
}
