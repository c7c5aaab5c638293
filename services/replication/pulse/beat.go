package pulse

import (
	"context"

	"github.com/braid/braid/internal/notify"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

// Heart is the watched side: it serves PeerPulseService.
type Heart struct {
	// Status gives the node's account of itself. It must not wait for the disk.
	Status func() *replicationv1.NodeStatus
	// Early, when raised, sends the next beat at once.
	Early notify.Broadcast
}

// Pulse sends beats until the watcher leaves.
func (h *Heart) Pulse(ctx context.Context, _ *replicationv1.PulseRequest, stream replicationv1connect.PeerPulseServicePulseServerStream) error {
	for {
		early := h.Early.Next()
		if err := stream.Send(&replicationv1.PulseResponse{Status: h.Status()}); err != nil {
			return err
		}
		if !notify.Wait(ctx, early, beatEvery) {
			return ctx.Err()
		}
	}
}
