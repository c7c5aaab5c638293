package coordinator

import (
	"cmp"
	"context"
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
	"github.com/braid/braid/services/replication/router"
)

const (
	defaultPageSize, maxPageSize = 1000, 10_000
	listsAtOnce                  = 16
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

func (s *Service) gatherTopics(ctx context.Context, req *logv1.ListTopicsRequest, limit int) ([]*logv1.Topic, error) {
	topology, ok := s.Directory.Ring()
	if !ok {
		return nil, router.ErrNotFormed
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listsAtOnce)
	pages := make([][]*logv1.Topic, len(topology.Vnodes()))
	for i, vnode := range topology.Vnodes() {
		group.Go(func() error {
			res, err := s.Peers.ListVnodeTopics(ctx, &replicationv1.ListVnodeTopicsRequest{
				Vnode: vnode.ID, Lo: vnode.Arc.Lo, Hi: vnode.Arc.Hi, Prefix: req.GetPrefix(), After: req.GetPageToken(), Limit: uint32(limit),
			})
			pages[i] = res.GetTopics()
			return err
		})
	}
	err := group.Wait()
	return firstByName(slices.Concat(pages...), limit), err
}

// ListVnodeTopics gives one vnode's part of a page.
func (s *Service) ListVnodeTopics(ctx context.Context, req *replicationv1.ListVnodeTopicsRequest) (*replicationv1.ListVnodeTopicsResponse, error) {
	c, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	var page []*logv1.Topic
	for _, topic := range c.Machine.Topics() {
		if topic.Name() > req.GetAfter() && strings.HasPrefix(topic.Name(), req.GetPrefix()) {
			page = append(page, topic.Info)
		}
	}
	// After listing: an arc only shrinks, so what is owned now was owned then.
	if c.Machine.Owns(keyspace.Span{Lo: req.GetLo(), Hi: req.GetHi()}) != nil {
		return nil, connect.Errorf(connect.CodeAborted, "vnode %d has split and the ring does not say so yet; try again", req.GetVnode())
	}
	return &replicationv1.ListVnodeTopicsResponse{Topics: firstByName(page, int(req.GetLimit()))}, nil
}

func firstByName(topics []*logv1.Topic, limit int) []*logv1.Topic {
	slices.SortFunc(topics, func(a, b *logv1.Topic) int { return strings.Compare(a.GetName(), b.GetName()) })
	return topics[:min(len(topics), limit)]
}
