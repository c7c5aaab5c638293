package primary

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

const (
	// messageBytes is the size at which a message takes no more batches. With one batch of the
	// largest size on top, it is still within rpc.MaxMessageBytes.
	messageBytes = 512 << 10
	// bufferBytes leaves room after that for a batch of the usual size.
	bufferBytes      = 2 << 20
	messageShipments = 256
	redialAfter      = 100 * time.Millisecond
	linkIdleAfter    = time.Minute
)

// link is the one stream that carries all of this node's segments to one follower.
type link struct {
	primary *Primary
	node    string
	ready   notify.Signal
	active  activity // of the follower

	mu    sync.Mutex
	feeds map[store.ID]*feed
	queue []*feed // those that may have something to send, in turn
}

// linkTo needs the primary's lock.
func (p *Primary) linkTo(node string) *link {
	k := p.links[node]
	if k == nil {
		k = &link{primary: p, node: node, ready: notify.NewSignal(), feeds: map[store.ID]*feed{}}
		p.links[node] = k
		p.Tasks.Go(k.run)
	}
	return k
}

// retire ends a link that has no feeds, and reports whether it did.
func (k *link) retire() bool {
	k.primary.mu.Lock()
	defer k.primary.mu.Unlock()
	if len(k.allFeeds()) > 0 {
		return false
	}
	delete(k.primary.links, k.node)
	return true
}

func (k *link) add(f *feed) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.feeds[f.lead.id] = f
}

func (k *link) remove(f *feed) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.feeds, f.lead.id)
}

func (k *link) feed(id store.ID) *feed {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.feeds[id]
}

func (k *link) allFeeds() []*feed {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Values(k.feeds))
}

func (k *link) enqueue(f *feed) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !f.queued {
		f.queued, k.queue = true, append(k.queue, f)
		k.ready.Raise()
	}
}

func (k *link) dequeue() *feed {
	k.mu.Lock()
	defer k.mu.Unlock()
	for len(k.queue) > 0 {
		f := k.queue[0]
		f.queued, k.queue[0], k.queue = false, nil, k.queue[1:]
		if k.feeds[f.lead.id] == f {
			return f
		}
	}
	return nil
}

func (k *link) run(ctx context.Context) {
	for {
		changed := k.primary.Monitor.Changed()
		// A follower that is out of reach shows in the survey, so the cause needs no more than this.
		err := k.stream(ctx)
		k.primary.Logger.Debug("stream to follower ended", "follower", k.node, "error", err)
		if k.retire() || !notify.Wait(ctx, changed, redialAfter) {
			return
		}
	}
}

type replicateStream = replicationv1connect.PeerFollowerServiceReplicateClientStream

func (k *link) stream(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	stream, err := replicationv1connect.NewPeerFollowerServiceClient(k.primary.Monitor.Client(rpc.Replicate, k.node)).Replicate(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := stream.SendHeaders(); err != nil {
		return err
	}
	for _, f := range k.allFeeds() {
		f.rewind()
	}
	group.Go(func() error { return k.send(ctx, stream) })
	group.Go(func() error { return k.receive(stream) })
	return group.Wait()
}

func (k *link) send(ctx context.Context, stream replicateStream) error {
	defer stream.CloseSend() //nolint:errcheck // the receiver reports how the stream ends
	idle := time.NewTicker(linkIdleAfter)
	defer idle.Stop()
	for {
		if sent, err := k.sendOne(stream); err != nil {
			return err
		} else if sent {
			continue
		}
		select {
		case <-k.ready:
		case <-idle.C:
			if len(k.allFeeds()) == 0 {
				return context.Canceled
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var messageBuffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// sendOne sends what the feeds have ready, up to one message, and reports whether there was any.
func (k *link) sendOne(stream replicateStream) (bool, error) {
	f := k.dequeue()
	if f == nil {
		return false, nil
	}
	buf := messageBuffers.Get().(*[bufferBytes]byte)
	defer messageBuffers.Put(buf)
	req, used := &replicationv1.ReplicateRequest{}, 0
	for ; f != nil; f = k.dequeue() {
		if shipment := f.next(buf[used:used]); shipment != nil {
			req.Shipments, used = append(req.Shipments, shipment), used+len(shipment.GetBatches())
		}
		if used >= messageBytes || len(req.GetShipments()) == messageShipments {
			break
		}
	}
	if len(req.GetShipments()) == 0 {
		return false, nil
	}
	return true, stream.Send(req)
}

func (k *link) receive(stream replicateStream) error {
	for {
		res, err := stream.Receive()
		if err != nil {
			return err
		}
		for _, receipt := range res.GetReceipts() {
			if f := k.feed(segment.ID(receipt.GetSegment())); f != nil {
				f.receive(receipt)
			}
		}
	}
}
