package coordinator

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"

	"github.com/braid/braid/internal/notify"
	"github.com/braid/braid/internal/rpc"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/keyspace"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/router"
)

const (
	defaultPageSize, maxPageSize = 1000, 10_000
	listsAtOnce                  = 32
	// listPatience is how long a list waits for the ring to catch up with a vnode that has split.
	listPatience = 10 * time.Second
)

// ListTopics merges a page from every vnode. It runs on whichever node was asked.
func (s *Service) ListTopics(ctx context.Context, req *logv1.ListTopicsRequest) (*logv1.ListTopicsResponse, error) {
	size := min(int(cmp.Or(req.GetPageSize(), defaultPageSize)), maxPageSize)
	for deadline := time.Now().Add(listPatience); ; {
		changed := s.Directory.Changed()
		switch topics, err := s.gatherTopics(ctx, req, size+1); {
		case connect.CodeOf(err) == connect.CodeAborted && time.Now().Before(deadline) && notify.Wait(ctx, changed, time.Second):
		case err != nil:
			return nil, rpc.Relay(err)
		case len(topics) > size:
			return &logv1.ListTopicsResponse{Topics: topics[:size], NextPageToken: topics[size-1].GetName()}, nil
		default:
			return &logv1.ListTopicsResponse{Topics: topics}, nil
		}
	}
}

func (s *Service) gatherTopics(ctx context.Context, req *logv1.ListTopicsRequest, want int) ([]*logv1.Topic, error) {
	topology, ok := s.Directory.Ring()
	if !ok {
		return nil, router.ErrNotFormed
	}
	return mergeVnodes(ctx, topology.Vnodes(), req.GetPageToken(), want,
		func(ctx context.Context, vnode ring.Vnode, after string, limit int) ([]*logv1.Topic, error) {
			res, err := s.Peers.ListVnodeTopics(ctx, &replicationv1.ListVnodeTopicsRequest{
				Vnode: vnode.ID, Lo: vnode.Arc.Lo, Hi: vnode.Arc.Hi, Prefix: req.GetPrefix(), After: after, Limit: uint32(limit),
			})
			return res.GetTopics(), err
		})
}

// vnodeLister gives, by name, up to limit of a vnode's topics that follow after.
type vnodeLister func(ctx context.Context, vnode ring.Vnode, after string, limit int) ([]*logv1.Topic, error)

// mergeVnodes gives the first topics that follow after. Each vnode is asked only for its share of
// them, so the merge is complete only up to where the first full answer ends, and goes on from there.
func mergeVnodes(ctx context.Context, vnodes []ring.Vnode, after string, want int, list vnodeLister) ([]*logv1.Topic, error) {
	var topics []*logv1.Topic
	for {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(listsAtOnce)
		answers := make([][]*logv1.Topic, len(vnodes))
		for i, vnode := range vnodes {
			group.Go(func() (err error) {
				answers[i], err = list(ctx, vnode, after, share(vnode.Arc, want))
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		var ends []string
		for i, answer := range answers {
			if len(answer) == share(vnodes[i].Arc, want) {
				ends = append(ends, answer[len(answer)-1].GetName())
			}
		}
		merged := slices.Concat(answers...)
		if len(ends) > 0 {
			after = slices.Min(ends)
			merged = slices.DeleteFunc(merged, func(t *logv1.Topic) bool { return t.GetName() > after })
		}
		slices.SortFunc(merged, func(a, b *logv1.Topic) int { return strings.Compare(a.GetName(), b.GetName()) })
		if topics = append(topics, merged...); len(topics) >= want || len(ends) == 0 {
			return topics[:min(len(topics), want)], nil
		}
	}
}

// share is how many of n names may hash into arc: the mean and four standard deviations.
func share(arc keyspace.Span, n int) int {
	mean := float64(n) * float64(arc.Hi-arc.Lo) / math.MaxUint64
	return min(n, int(mean+4*math.Sqrt(mean))+4)
}

// ListVnodeTopics gives one vnode's part of a page.
func (s *Service) ListVnodeTopics(ctx context.Context, req *replicationv1.ListVnodeTopicsRequest) (*replicationv1.ListVnodeTopicsResponse, error) {
	c, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	page, err := c.Machine.Page(keyspace.Span{Lo: req.GetLo(), Hi: req.GetHi()}, req.GetPrefix(), req.GetAfter(), int(req.GetLimit()))
	if err != nil {
		return nil, connect.Errorf(connect.CodeAborted, "vnode %d has split and the ring does not say so yet; try again", req.GetVnode())
	}
	return &replicationv1.ListVnodeTopicsResponse{Topics: page}, nil
}
