package auth

import (
	"connectrpc.com/connect/v2"

	"github.com/braid/braid/internal/auth/token"
	logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"
)

// rule is what a token needs for a public procedure.
type rule struct {
	// right is any of the rights that suffice. With none, every token does.
	right token.Right
	// perTopic asks for the right on the topics that a request names, instead
	// of on all topics.
	perTopic bool
	audited  bool
}

func ruleFor(spec connect.Spec) rule {
	switch spec.Procedure {
	case "/braid.membership.v1.MembershipService/ListMembers",
		"/braid.membership.v1.MembershipService/WatchMembers",
		"/braid.topology.v1.TopologyService/GetTopology",
		"/braid.topology.v1.TopologyService/WatchTopology",
		"/braid.topology.v1.TopologyService/RouteTopic",
		"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
		"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo":
		return rule{}

	case "/braid.log.v1.LogService/Produce",
		"/braid.log.v1.RouteService/Route",
		"/braid.log.v1.BatchService/Append":
		return rule{right: token.Produce, perTopic: true}

	case "/braid.log.v1.LogService/Fetch",
		"/braid.log.v1.LogService/Subscribe",
		"/braid.log.v1.RouteService/Seek",
		"/braid.log.v1.RouteService/Frontier",
		"/braid.log.v1.RouteService/Locate",
		"/braid.log.v1.BatchService/Read",
		"/braid.log.v1.LogService/Consume",
		"/braid.log.v1.AssignmentService/Join",
		"/braid.log.v1.AssignmentService/Release",
		"/braid.log.v1.AssignmentService/Leave",
		"/braid.log.v1.GroupService/Commit",
		"/braid.log.v1.GroupService/ListGroups",
		"/braid.log.v1.GroupService/DescribeGroup":
		return rule{right: token.Consume, perTopic: true}

	case "/braid.log.v1.TopicService/ListTopics",
		"/braid.log.v1.TopicService/DescribeTopic",
		"/braid.log.v1.TopicService/DescribeSegment":
		return rule{right: token.Produce | token.Consume, perTopic: true}

	case "/braid.log.v1.TopicService/CreateTopic",
		"/braid.log.v1.TopicService/UpdateTopic",
		"/braid.log.v1.TopicService/DeleteTopic",
		"/braid.log.v1.TopicService/SplitRange",
		"/braid.log.v1.TopicService/MergeRanges",
		"/braid.log.v1.GroupService/ResetGroup",
		"/braid.log.v1.GroupService/SkipRecord",
		"/braid.log.v1.GroupService/DeleteGroup":
		return rule{right: token.Admin, perTopic: true, audited: true}
	}
	known := spec.Schema != nil
	return rule{right: token.Admin, audited: known && spec.IdempotencyLevel != connect.IdempotencyNoSideEffects}
}

// checkCall refuses what it can before a request is read.
func (r rule) checkCall(grant *token.Grant) error {
	switch {
	case r.right == 0:
	case r.perTopic && !grant.AllowSome(r.right):
		return denied(grant, "has no %s right", r.right)
	case !r.perTopic && !grant.Allow(r.right, ""):
		return denied(grant, "may not administer the cluster, which takes --admin '*'")
	}
	return nil
}

func (r rule) checkRequest(grant *token.Grant, request any) error {
	if !r.perTopic {
		return nil
	}
	var topic string // a request that names none needs the right on all
	switch request := request.(type) {
	case *logv1.AppendRequest:
		for _, batch := range request.GetAppends() {
			if err := r.checkRequest(grant, batch); err != nil {
				return err
			}
		}
		return nil
	case *logv1.ListTopicsRequest:
		if !grant.Allow(r.right, request.GetPrefix()) {
			return denied(grant, "may list only the topics that it covers, so ask for one of its prefixes")
		}
		return nil
	case interface{ GetTopic() string }:
		topic = request.GetTopic()
	case interface{ GetName() string }:
		topic = request.GetName()
	}
	if !grant.Allow(r.right, topic) {
		return denied(grant, "has no %s right on topic %.250q", r.right, topic)
	}
	return nil
}

func denied(grant *token.Grant, format string, args ...any) error {
	return connect.Errorf(connect.CodePermissionDenied, "the token of %q "+format+"; `braid token inspect` shows its rights",
		append([]any{grant.Subject}, args...)...)
}
