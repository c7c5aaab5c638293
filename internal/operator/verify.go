package operator

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

// Verification is what one node found.
type Verification struct {
	Node    string        `json:"node"`
	Copies  uint64        `json:"copies"`
	Bytes   uint64        `json:"bytes"`
	Damaged []DamagedCopy `json:"damaged"`
	// Error says why the node did not finish.
	Error string `json:"error,omitempty"`
}

// DamagedCopy names a segment whose copy does not match its checksums.
type DamagedCopy struct {
	Topic   string `json:"topic"`
	Segment uint64 `json:"segment"`
}

// Failed reports whether a copy is damaged, or may be.
func (v Verification) Failed() bool { return v.Error != "" || len(v.Damaged) > 0 }

// Verify has all storage nodes check their copies at once.
func (c *Cluster) Verify(ctx context.Context) ([]Verification, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	var (
		results = make([]Verification, len(status.GetNodes()))
		stored  uint64
		checked atomic.Uint64
		checks  sync.WaitGroup
	)
	for i, n := range status.GetNodes() {
		v := &results[i]
		if v.Node, v.Damaged = n.GetName(), []DamagedCopy{}; !n.GetUp() {
			v.Error = "it is down"
			continue
		}
		stored += n.GetBytes()
		checks.Go(func() {
			if err := c.verifyNode(ctx, n.GetId(), v, &checked); err != nil {
				v.Error = err.Error()
			}
		})
	}
	defer meanwhile(ctx, func(context.Context) {
		c.tell("checked %s of about %s", humanize.IBytes(checked.Load()), humanize.IBytes(stored))
	})()
	checks.Wait()
	return results, ctx.Err()
}

// verifyNode reaches a node through the connected one, and fills in v as it reports.
func (c *Cluster) verifyNode(ctx context.Context, node string, v *Verification, checked *atomic.Uint64) error {
	ctx, info := connect.NewClientContext(ctx)
	info.RequestHeader().Set(rpc.HeaderNode, node)
	info.RequestHeader().Set(rpc.HeaderVia, "1")
	stream, err := replicationv1connect.NewNodeServiceClient(c.client).Verify(ctx, &replicationv1.VerifyRequest{})
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		progress, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		checked.Add(progress.GetCheckedBytes() - v.Bytes)
		v.Copies, v.Bytes = progress.GetCheckedCopies(), progress.GetCheckedBytes()
		if topic := progress.GetDamagedTopic(); topic != "" {
			v.Damaged = append(v.Damaged, DamagedCopy{topic, progress.GetDamagedSegment()})
		}
	}
}
