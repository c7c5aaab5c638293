package coordinator

import (
	"cmp"
	"context"
	"math/rand/v2"

	"connectrpc.com/connect/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	replicationv1 "github.com/braid/braid/pkg/gen/braid/replication/v1"
	"github.com/braid/braid/pkg/placement"
	"github.com/braid/braid/pkg/ring"
	"github.com/braid/braid/services/replication/metadata"
	"github.com/braid/braid/services/replication/router"
)

// CreateTopic makes a topic, which costs one entry in the vnode's log and nothing else.
func (s *Service) CreateTopic(ctx context.Context, req *logv1.CreateTopicRequest) (*logv1.CreateTopicResponse, error) {
	if err := cmp.Or(metadata.ValidateName("topic", req.GetName()), s.checkPlacement(req.GetSettings())); err != nil {
		return nil, err
	}
	info := &logv1.Topic{Name: req.GetName(), Id: max(1, rand.Uint64()), Settings: req.GetSettings(), CreateTime: timestamppb.Now()}
	info, err := s.changeByName(ctx, req.GetName(), &replicationv1.Command{Change: &replicationv1.Command_CreateTopic{CreateTopic: info}})
	return &logv1.CreateTopicResponse{Topic: info}, err
}

// UpdateTopic changes settings. Ranges and copies follow in the background.
func (s *Service) UpdateTopic(ctx context.Context, req *logv1.UpdateTopicRequest) (*logv1.UpdateTopicResponse, error) {
	if err := cmp.Or(metadata.ValidateName("topic", req.GetName()), s.checkPlacement(req.GetSettings())); err != nil {
		return nil, err
	}
	settings := cmp.Or(req.GetSettings(), &logv1.TopicSettings{})
	info, err := s.changeByName(ctx, req.GetName(), &replicationv1.Command{Change: &replicationv1.Command_UpdateTopic{UpdateTopic: settings}})
	return &logv1.UpdateTopicResponse{Topic: info}, err
}

// DeleteTopic forgets a topic and orders its copies deleted.
func (s *Service) DeleteTopic(ctx context.Context, req *logv1.DeleteTopicRequest) (*logv1.DeleteTopicResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetName(), 0)
	if c != nil && c.Machine.Done(router.RequestID(ctx)) {
		return &logv1.DeleteTopicResponse{}, nil
	} else if err != nil {
		return nil, err
	}
	// Producers should hear no more acknowledgements once this returns. A primary that cannot
	// be told must not keep the topic alive, though, and learns of it with the removals.
	closing, cancel := context.WithTimeout(ctx, primaryTimeout)
	defer cancel()
	var group errgroup.Group
	for segment := range topic.Segments() {
		if !metadata.Sealed(segment) {
			group.Go(func() error { _, err := c.closeOnPrimary(closing, topic, segment); return err })
		}
	}
	if err := group.Wait(); err != nil {
		c.logger.Debug("could not close a segment of a topic to be deleted", "topic", topic.Name(), "error", err)
	}
	defer c.healing.Raise()
	_, err = s.changeByName(ctx, req.GetName(), &replicationv1.Command{Change: &replicationv1.Command_DeleteTopic{DeleteTopic: true}})
	return &logv1.DeleteTopicResponse{}, err
}

// changeByName commits a caller's command once, however often the call is retried.
func (s *Service) changeByName(ctx context.Context, name string, cmd *replicationv1.Command) (*logv1.Topic, error) {
	cmd.Request = router.RequestID(ctx)
	topic, err := s.Propose(ctx, name, cmd)
	if topic == nil {
		return nil, err
	}
	return topic.Info, nil
}

// checkPlacement refuses a policy that the cluster's nodes could not meet even if all were up.
func (s *Service) checkPlacement(settings *logv1.TopicSettings) error {
	if settings.GetPlacement() == nil {
		return nil
	}
	cluster := s.cluster()
	policy := cluster.policy(settings)
	if err := policy.Validate(); err != nil {
		return connect.NewError(connect.CodeInvalidArgument, err.Error())
	}
	var nodes []placement.Node
	for _, n := range cluster.all() {
		if n.state == ring.Active {
			nodes = append(nodes, n.atLastResort())
		}
	}
	if _, err := placement.Place("", nodes, policy); err != nil {
		return connect.Errorf(connect.CodeFailedPrecondition, "%v; start more nodes first, or ask for less", err)
	}
	return nil
}
