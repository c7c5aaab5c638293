package coordinator

import (
	"context"
	"time"

	"github.com/braid/braid/pkg/cursor"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
	"github.com/braid/braid/services/replication/metadata"
)

const maxWait = 30 * time.Second

// Frontier lists the ranges that a cursor may read now.
func (s *Service) Frontier(ctx context.Context, req *logv1.FrontierRequest) (*logv1.FrontierResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetTopic(), 0)
	if err != nil {
		return nil, err
	}
	position, err := topic.ParseCursor(req.GetCursor())
	if err != nil {
		return nil, err
	}
	// A reader that went on from beyond the end would skip records that are yet to be written.
	if !c.RecentEnd(topic).Marks.Reaches(position.Marks) {
		var end cursor.Cursor
		if topic, end, err = c.End(ctx, topic); err != nil {
			return nil, err
		} else if !end.Marks.Reaches(position.Marks) {
			return nil, metadata.BeyondEnd(topic.Name())
		}
	}
	stretches, err := topic.Frontier(position)
	return &logv1.FrontierResponse{Cursor: position.String(), Stretches: stretches, Nodes: s.nodesOf(stretches...)}, err
}

// Locate lists what lies ahead of a reader in one range, waiting until something does.
func (s *Service) Locate(ctx context.Context, req *logv1.LocateRequest) (*logv1.LocateResponse, error) {
	c, topic, err := s.Enter(ctx, req.GetTopic(), req.GetTopicId())
	patience := time.NewTimer(min(req.GetWait().AsDuration(), maxWait))
	defer patience.Stop()
	for ; err == nil; topic, err = c.Machine.Topic(topic.Name(), topic.ID()) {
		stretch, err := topic.Stretch(req.GetRange(), req.GetOffset())
		if err != nil {
			return nil, err
		}
		if ahead := stretch.GetSegments(); !stretch.GetRange().GetClosed() && (len(ahead) == 0 || ahead[0].GetState() == logv1.SegmentState_SEGMENT_STATE_SEALING) {
			select {
			case <-c.Machine.Changed(topic):
				continue
			case <-c.term.Done():
				return nil, s.notCoordinator(c.group.ID())
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-patience.C:
			}
		}
		return &logv1.LocateResponse{Stretch: stretch, Nodes: s.nodesOf(stretch)}, nil
	}
	return nil, err
}

func (s *Service) nodesOf(stretches ...*logv1.Stretch) map[string]*logv1.Node {
	cluster, nodes := s.cluster(), map[string]*logv1.Node{}
	for _, stretch := range stretches {
		for _, segment := range stretch.GetSegments() {
			for _, replica := range segment.GetReplicas() {
				if id := replica.GetNode(); nodes[id] == nil {
					nodes[id] = cluster.node(id).public()
				}
			}
		}
	}
	return nodes
}
