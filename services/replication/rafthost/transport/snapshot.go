package transport

import (
	"context"
	"errors"
	"io"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
)

const (
	chunkBytes       = 1 << 20
	maxSnapshotBytes = 2 << 30
)

// SendSnapshot returns once node has taken the snapshot. It travels apart from the messages, so
// that it delays no heartbeat. The header's node and size are filled in.
func (t *Transport) SendSnapshot(ctx context.Context, node string, header *replicationv1.SnapshotHeader, snapshot *replicationv1.VnodeSnapshot) error {
	encoded, err := proto.Marshal(snapshot)
	if err != nil {
		return err
	}
	client, err := t.cfg.Dial(rpc.Copy, node)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := replicationv1connect.NewPeerRaftServiceClient(client).InstallSnapshot(ctx)
	if err != nil {
		return err
	}
	header.Node, header.SizeBytes = t.cfg.Node, uint64(len(encoded))
	for chunk := range slices.Chunk(encoded, chunkBytes) {
		if stream.Send(&replicationv1.InstallSnapshotRequest{Header: header, Chunk: chunk}) != nil {
			break // the response has the cause
		}
		header = nil
	}
	_, err = stream.CloseAndReceive()
	return err
}

// InstallSnapshot receives a snapshot. Nothing of it is used unless all of it arrives.
func (t *Transport) InstallSnapshot(ctx context.Context, stream replicationv1connect.PeerRaftServiceInstallSnapshotServerStream) (*replicationv1.InstallSnapshotResponse, error) {
	req, err := stream.Receive()
	if err != nil {
		return nil, err
	}
	header, encoded := req.GetHeader(), req.GetChunk()
	if header.GetSizeBytes() > maxSnapshotBytes {
		return nil, connect.Errorf(connect.CodeResourceExhausted,
			"a snapshot of %d bytes is over the limit of %d: split the vnode", header.GetSizeBytes(), int64(maxSnapshotBytes))
	}
	for uint64(len(encoded)) <= header.GetSizeBytes() {
		if req, err = stream.Receive(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		encoded = append(encoded, req.GetChunk()...)
	}
	snapshot := &replicationv1.VnodeSnapshot{}
	if uint64(len(encoded)) != header.GetSizeBytes() || proto.Unmarshal(encoded, snapshot) != nil || snapshot.GetIndex() == 0 {
		return nil, connect.NewError(connect.CodeInvalidArgument, "the snapshot is incomplete or malformed")
	}
	return &replicationv1.InstallSnapshotResponse{}, t.cfg.Install(ctx, header, snapshot)
}
