package coordinator

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/router"
	"github.com/braid/braid/services/replication/scaling"
)

// SplitRange splits the range that the request names, or the widest.
func (s *Service) SplitRange(ctx context.Context, req *logv1.SplitRangeRequest) (*logv1.SplitRangeResponse, error) {
	ranges, err := s.reshapeOnRequest(ctx, req.GetTopic(), req.GetRange(), scaling.Widest, (*Coordinator).split)
	return &logv1.SplitRangeResponse{Ranges: ranges}, err
}

// MergeRanges merges the pair that the request names, or the narrowest.
func (s *Service) MergeRanges(ctx context.Context, req *logv1.MergeRangesRequest) (*logv1.MergeRangesResponse, error) {
	ranges, err := s.reshapeOnRequest(ctx, req.GetTopic(), req.GetRange(), scaling.Narrowest, (*Coordinator).merge)
	return &logv1.MergeRangesResponse{Ranges: ranges}, err
}

type reshaper func(c *Coordinator, ctx context.Context, topic *metadata.Topic, id uint64, request string) (*metadata.Topic, error)

func (s *Service) reshapeOnRequest(ctx context.Context, name string, id uint64, choose func([]scaling.Range) uint64, reshape reshaper) ([]*logv1.Range, error) {
	c, topic, err := s.Enter(ctx, name, 0)
	if err != nil {
		return nil, err
	}
	if request := router.RequestID(ctx); !c.Machine.Done(request) {
		if id == 0 {
			id = choose(new(scaler).observe(topic, nil, time.Now()))
		}
		if topic, err = reshape(c, ctx, topic, id, request); err != nil {
			return nil, err
		}
	}
	return metadata.Infos(topic.Active()), nil
}

func (c *Coordinator) split(ctx context.Context, topic *metadata.Topic, id uint64, request string) (*metadata.Topic, error) {
	if err := topic.CanSplit(id); err != nil {
		return nil, err
	}
	return c.reshape(ctx, "split", topic, []uint64{id}, &replicationv1.Command{Request: request, Change: &replicationv1.Command_SplitRange{SplitRange: id}})
}

func (c *Coordinator) merge(ctx context.Context, topic *metadata.Topic, id uint64, request string) (*metadata.Topic, error) {
	buddy, err := topic.CanMerge(id)
	if err != nil {
		return nil, err
	}
	parents := []uint64{min(id, buddy.GetId()), max(id, buddy.GetId())}
	return c.reshape(ctx, "merge", topic, parents, &replicationv1.Command{Request: request, Change: &replicationv1.Command_MergeRanges{MergeRanges: id}})
}

// reshape seals the parents and commits their succession. Writers wait at the ranges' locks
// meanwhile, and are then routed to the children.
func (c *Coordinator) reshape(ctx context.Context, kind string, topic *metadata.Topic, parents []uint64, cmd *replicationv1.Command) (after *metadata.Topic, err error) {
	ctx, span := c.service.Tracer.Start(ctx, "coordinator."+kind, trace.WithAttributes(attribute.String("braid.topic", topic.Name())))
	defer span.End()
	err = c.onRanges(ctx, topic, parents, func(ctx context.Context, topic *metadata.Topic) (err error) {
		for _, id := range parents {
			if topic, err = c.seal(ctx, topic, id); err != nil {
				return err
			}
		}
		after, err = c.Change(ctx, topic, cmd)
		return err
	})
	if err == nil {
		c.logger.Info("reshaped a topic", "topic", topic.Name(), "by", kind, "parents", parents, "ranges", after.Info.GetRanges())
	}
	return after, err
}
