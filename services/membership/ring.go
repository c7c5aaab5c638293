package membership

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	membershipv1 "github.com/braid/braid/pkg/gen/braid/membership/v1"
	"github.com/braid/braid/pkg/gen/braid/membership/v1/membershipv1connect"
	topologyv1 "github.com/braid/braid/pkg/gen/braid/topology/v1"
	"github.com/braid/braid/pkg/ring"
)

const ringFile = "ring"

// heldRing is an immutable state of the ring keeper. Only cluster may be set before the first ring.
type heldRing struct {
	cluster  string
	topology ring.Topology
	message  *topologyv1.Topology
	stamp    *membershipv1.RingStamp
}

func hold(topology ring.Topology) *heldRing {
	return &heldRing{
		cluster:  topology.ClusterID(),
		topology: topology,
		message:  topology.Proto(),
		stamp:    &membershipv1.RingStamp{Version: topology.Version(), Digest: topology.Digest()},
	}
}

// admit refuses another cluster's id. A node that has none yet may belong to any.
func (h *heldRing) admit(cluster string) error {
	if h.cluster != "" && cluster != "" && cluster != h.cluster {
		return connect.Errorf(connect.CodeFailedPrecondition,
			"cluster %s does not mix with cluster %s: check --join, or give the node an empty data directory", cluster, h.cluster)
	}
	return nil
}

func (h *heldRing) differs(stamp *membershipv1.RingStamp) bool {
	return stamp.GetVersion() != h.stamp.GetVersion() || stamp.GetDigest() != h.stamp.GetDigest()
}

// ringKeeper holds the newest ring. A ring is on disk before anyone can read it here.
type ringKeeper struct {
	cfg      Config
	held     atomic.Pointer[heldRing]
	merging  *semaphore.Weighted // unlike a mutex, it can be given up on when the disk hangs
	changes  notify.Broadcast
	onChange func()
}

func openRingKeeper(cfg Config, onChange func()) (*ringKeeper, error) {
	k := &ringKeeper{cfg: cfg, merging: semaphore.NewWeighted(1), onChange: onChange}
	k.held.Store(&heldRing{cluster: cfg.Cluster})

	var stored topologyv1.Topology
	switch err := readFile(cfg.FS, cfg.Dir, ringFile, &stored); {
	case errors.Is(err, fs.ErrNotExist):
		return k, nil
	case errors.Is(err, errDamaged):
		cfg.Logger.Warn("the stored ring is damaged; waiting for a peer's copy", "error", err)
		return k, nil
	case err != nil:
		return nil, err
	}
	topology, err := ring.FromProto(&stored)
	if err != nil {
		return nil, fmt.Errorf("read the ring in %s: %w", cfg.Dir, err)
	}
	if topology.ClusterID() != cfg.Cluster {
		return nil, fmt.Errorf("the ring in %s is of cluster %s, but the node's identity says %q: "+
			"restore the whole data directory from one copy, or empty it to rejoin as a new node", cfg.Dir, topology.ClusterID(), cfg.Cluster)
	}
	k.held.Store(hold(topology))
	k.warnOfRemoval(ring.Topology{}, topology)
	return k, nil
}

// warnOfRemoval says why a node that runs and answers is given no work.
func (k *ringKeeper) warnOfRemoval(former, next ring.Topology) {
	if next.State(k.cfg.Node) == ring.Removed && former.State(k.cfg.Node) != ring.Removed {
		k.cfg.Logger.Warn("this node has been removed from its cluster; stop it, or start it with an empty --data directory to join as a new node")
	}
}

func (k *ringKeeper) current() *heldRing { return k.held.Load() }

// merge takes in a ring, which may be nil. Its errors are fit to return from a handler.
func (k *ringKeeper) merge(ctx context.Context, message *topologyv1.Topology) error {
	if message == nil {
		return nil
	}
	topology, err := ring.FromProto(message)
	if err != nil {
		return connect.Errorf(connect.CodeInvalidArgument, "malformed ring: %v", err)
	}
	if err := k.merging.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.merging.Release(1)

	held := k.current()
	if err := held.admit(topology.ClusterID()); err != nil {
		return err
	}
	next := hold(ring.Merge(held.topology, topology))
	if !held.differs(next.stamp) {
		return nil
	}
	if err := k.store(next); err != nil {
		k.cfg.Logger.Error("cannot store the ring", "version", topology.Version(), "error", err)
		return connect.Errorf(connect.CodeUnavailable, "node %s cannot store the ring: %v", k.cfg.Name, err)
	}
	k.held.Store(next)
	k.changes.Raise()
	k.onChange()
	k.warnOfRemoval(held.topology, next.topology)
	k.cfg.Logger.Debug("took a new ring", "version", topology.Version())
	return nil
}

func (k *ringKeeper) store(next *heldRing) error {
	if k.current().cluster == "" {
		if err := k.cfg.SetCluster(next.cluster); err != nil {
			return err
		}
		k.held.Store(&heldRing{cluster: next.cluster})
	}
	return writeFile(k.cfg.FS, k.cfg.Dir, ringFile, next.message)
}

// reconcileRing merges rings with a member whose stamp differs. The next ping repeats a failed try.
func (s *Service) reconcileRing(ctx context.Context, target rpc.Target, theirs *membershipv1.RingStamp) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	req := &membershipv1.OfferRequest{}
	if held := s.rings.current(); held.stamp.GetVersion() >= theirs.GetVersion() {
		req.Ring = held.message
	}
	res, err := membershipv1connect.NewPeerRingServiceClient(s.cfg.Dial(rpc.Gossip, target)).Offer(ctx, req)
	if err == nil {
		err = s.rings.merge(ctx, res.GetRing())
	}
	if err != nil {
		s.log.Debug("cannot merge rings", "id", target.Node, "error", err)
	}
}

// ringHandler serves PeerRingService.
type ringHandler struct{ *Service }

func (h ringHandler) Offer(ctx context.Context, req *membershipv1.OfferRequest) (*membershipv1.OfferResponse, error) {
	if err := h.rings.merge(ctx, req.GetRing()); err != nil {
		return nil, err
	}
	if held := h.rings.current().message; !proto.Equal(held, req.GetRing()) {
		return &membershipv1.OfferResponse{Ring: held}, nil
	}
	return &membershipv1.OfferResponse{}, nil
}

func (h ringHandler) Watch(ctx context.Context, _ *membershipv1.WatchRequest, stream membershipv1connect.PeerRingServiceWatchServerStream) error {
	return h.watch(ctx, &h.rings.changes, func() error {
		return stream.Send(&membershipv1.WatchResponse{Ring: h.rings.current().message})
	})
}
