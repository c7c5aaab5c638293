package logapi

import (
	"context"
	"time"

	"connectrpc.com/connect/v2"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/pkg/gen/braid/log/v1/logv1connect"
)

const (
	maxWait = time.Minute
	// idleBeat keeps proxies from closing a quiet stream.
	idleBeat = 30 * time.Second
)

// Fetch returns the next records, and waits for some if asked to.
func (s *Service) Fetch(ctx context.Context, req *logv1.FetchRequest) (*logv1.FetchResponse, error) {
	wait := req.GetWait().AsDuration()
	if wait < 0 || wait > maxWait {
		return nil, connect.Errorf(connect.CodeInvalidArgument, "wait is %s, and must be from 0 to 60 seconds", wait)
	}
	r, err := s.newReading(ctx, req)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(wait)
	records, err := r.read(ctx)
	if err == nil && len(records) == 0 && wait > 0 {
		records, err = r.await(ctx, deadline)
	}
	return &logv1.FetchResponse{Records: records, Cursor: r.cursor}, err
}

// Subscribe is one Fetch after another. Between them it holds only a cursor, so a subscriber
// that stops reading costs no more than the response that it has left unread.
func (s *Service) Subscribe(ctx context.Context, req *logv1.SubscribeRequest, stream logv1connect.LogServiceSubscribeServerStream) error {
	r, err := s.newReading(ctx, req)
	if err != nil {
		return err
	}
	records, err := r.read(ctx)
	for ; err == nil; records, err = r.await(ctx, time.Now().Add(idleBeat)) {
		if err := stream.Send(&logv1.SubscribeResponse{Records: records, Cursor: r.cursor}); err != nil {
			return err
		}
	}
	return err
}
