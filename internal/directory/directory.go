// Package directory is how a service sees the cluster: its members, the newest ring, and a client
// for each node. It mirrors the membership service of its own process, so reading it never waits.
//
// It must never be the ground for a safety decision: members are a hint, and the ring may be old.
package directory

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
)

// Config says whose directory this is.
type Config struct {
	// Self is this process's node id.
	Self string
	// Pool must reach Self in process, and the membership service must be registered there.
	Pool *rpc.Pool
}

// Directory is safe for concurrent use. It is empty until Run has started. The slices and members
// that it returns are shared, and must not be changed.
type Directory struct {
	cfg     Config
	changed notify.Broadcast

	mu      sync.RWMutex
	members []*membershipv1.Member
	byID    map[string]*membershipv1.Member
	ring    ring.Topology
}

// New returns an empty directory.
func New(cfg Config) *Directory {
	return &Directory{cfg: cfg}
}

// Self returns this process's node id.
func (d *Directory) Self() string { return d.cfg.Self }

// Members returns every known member, dead ones included, ordered by name and then id.
func (d *Directory) Members() []*membershipv1.Member {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.members
}

// Member returns the member with a node id.
func (d *Directory) Member(id string) (*membershipv1.Member, bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	member, ok := d.byID[id]
	return member, ok
}

// Hosting returns the members that host a service and are not dead. Suspects count, so that a
// member that is slow for a moment makes nothing move.
func (d *Directory) Hosting(service membershipv1.Service) []*membershipv1.Member {
	var hosts []*membershipv1.Member
	for _, member := range d.Members() {
		if member.GetStatus() != membershipv1.Status_STATUS_DEAD && slices.Contains(member.GetServices(), service) {
			hosts = append(hosts, member)
		}
	}
	return hosts
}

// Ring returns the newest ring, or false while this process has seen none.
func (d *Directory) Ring() (ring.Topology, bool) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.ring, !d.ring.IsZero()
}

// Changed returns a channel that is closed at the next change of the members or the ring. Take it
// before reading them, so that no change is missed.
func (d *Directory) Changed() <-chan struct{} { return d.changed.Next() }

// Client returns a client for a node at its last known address, also when it is held dead. For an
// unknown node the error has the code Unavailable.
func (d *Directory) Client(class rpc.Class, node string) (*connect.Client, error) {
	member, ok := d.Member(node)
	if !ok && node != d.cfg.Self {
		return nil, connect.Errorf(connect.CodeUnavailable, "the address of node %s is not known yet", node)
	}
	return d.cfg.Pool.Client(class, rpc.Target{Node: node, Addr: member.GetPeerAddress()}), nil
}

// Offer merges a ring into this node's, from where it spreads by gossip. When it returns, the result
// is on this node's disk and Ring shows it.
func (d *Directory) Offer(ctx context.Context, offered ring.Topology) error {
	message := offered.Proto()
	res, err := membershipv1connect.NewPeerRingServiceClient(d.cfg.Pool.Local()).
		Offer(ctx, &membershipv1.OfferRequest{Ring: message})
	if err != nil {
		return rpc.Relay(err)
	}
	if res.GetRing() != nil {
		message = res.GetRing()
	}
	return d.mergeRing(message)
}

// Run follows the membership service until ctx ends or that service stops. The directory keeps
// answering from its last state afterwards.
func (d *Directory) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		stream, err := membershipv1connect.NewMembershipServiceClient(d.cfg.Pool.Local()).
			WatchMembers(ctx, &membershipv1.WatchMembersRequest{})
		if err != nil {
			return failure(ctx, err)
		}
		return follow(ctx, stream, d.setMembers)
	})
	group.Go(func() error {
		stream, err := membershipv1connect.NewPeerRingServiceClient(d.cfg.Pool.Local()).
			Watch(ctx, &membershipv1.WatchRequest{})
		if err != nil {
			return failure(ctx, err)
		}
		return follow(ctx, stream, func(res *membershipv1.WatchResponse) error { return d.mergeRing(res.GetRing()) })
	})
	return group.Wait()
}

type stream[T any] interface {
	Receive() (T, error)
	Close() error
}

func follow[T any](ctx context.Context, from stream[T], take func(T) error) error {
	defer from.Close()
	for {
		res, err := from.Receive()
		if err == nil {
			err = take(res)
		}
		if err != nil {
			return failure(ctx, err)
		}
	}
}

// failure is nil for the errors with which a watch ends when the process shuts down.
func failure(ctx context.Context, err error) error {
	if shuttingDown := ctx.Err() != nil || connect.CodeOf(err) == connect.CodeUnavailable; shuttingDown {
		return nil
	}
	return fmt.Errorf("follow the membership service: %w", err)
}

func (d *Directory) setMembers(res *membershipv1.WatchMembersResponse) error {
	byID := make(map[string]*membershipv1.Member, len(res.GetMembers()))
	for _, member := range res.GetMembers() {
		byID[member.GetId()] = member
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.members, d.byID = res.GetMembers(), byID
	d.changed.Raise()
	return nil
}

// mergeRing keeps the newer ring, because Offer's answer and the watch race.
func (d *Directory) mergeRing(message *topologyv1.Topology) error {
	next, err := ring.FromProto(message)
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if next.Compare(d.ring) > 0 {
		d.ring = next
		d.changed.Raise()
	}
	return nil
}
