package replica

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/braid/braid/internal/rpc"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/gen/braid/replication/v1/replicationv1connect"
	"github.com/braid/braid/services/replication/segment"
	"github.com/braid/braid/services/replication/store"
)

// fetchTimeout moves on from a source that is up but whose disk does not answer.
const fetchTimeout = 5 * time.Second

// Fill brings a copy to an end, and trims it there if that end is sealed.
func (r *Replica) Fill(ctx context.Context, req *replicationv1.FillRequest) (*replicationv1.FillResponse, error) {
	spec := segment.Spec(req.GetAssignment())
	defer r.release(spec.ID)
	r.release(spec.ID)
	f := &fetcher{replica: r, req: req, sources: req.GetSources()}
	err := r.Store.Fill(ctx, spec, req.GetEnd(), f.fetch)
	if err == nil && req.GetSealed() {
		err = r.Store.Seal(ctx, spec.ID, req.GetEnd())
	}
	if err != nil {
		return nil, badCopy(spec.ID, err)
	}
	return &replicationv1.FillResponse{}, nil
}

// fetcher gets the batches for one Fill, staying with a source for as long as it delivers.
type fetcher struct {
	replica *Replica
	req     *replicationv1.FillRequest
	sources []string
	current int
}

func (f *fetcher) fetch(ctx context.Context, from uint64) ([]byte, error) {
	var errs []error
	for range f.sources {
		batches, err := f.fetchFrom(ctx, f.sources[f.current], from)
		if err != nil {
			errs, f.current = append(errs, err), (f.current+1)%len(f.sources)
			continue
		}
		f.replica.fetched.Add(ctx, int64(len(batches)))
		if f.req.GetSealed() {
			err = f.replica.healing.WaitN(ctx, len(batches))
		}
		return batches, err
	}
	return nil, fmt.Errorf("no replica has offset %d: %w", from, cmp.Or(errors.Join(errs...), errors.New("there is no other")))
}

func (f *fetcher) fetchFrom(ctx context.Context, node string, from uint64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	res, err := replicationv1connect.NewPeerCopyServiceClient(f.replica.Monitor.Client(rpc.Copy, node)).FetchBatches(ctx,
		&replicationv1.FetchBatchesRequest{Segment: f.req.GetAssignment().GetSegment(), Offset: from, End: f.req.GetEnd()})
	return res.GetBatches(), err
}

// FetchBatches gives another replica some of a copy.
func (r *Replica) FetchBatches(_ context.Context, req *replicationv1.FetchBatchesRequest) (*replicationv1.FetchBatchesResponse, error) {
	id := segment.ID(req.GetSegment())
	buf := readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buf)
	batches, err := r.read(id, req.GetOffset(), req.GetEnd(), buf[:0])
	if err != nil {
		return nil, err
	}
	return &replicationv1.FetchBatchesResponse{Batches: bytes.Clone(batches)}, nil
}

// read gives at least one batch, or fails.
func (r *Replica) read(id store.ID, from, limit uint64, buf []byte) ([]byte, error) {
	batches, err := r.Store.ReadYielding(id, from, limit, buf)
	if err == nil && len(batches) == 0 {
		err = store.ErrShort
	}
	if err != nil {
		return nil, badCopy(id, err)
	}
	return batches, nil
}
