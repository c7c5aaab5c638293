// The JSON forms of the API's messages, from the TypeScript SDK. They let tsc
// check the console's scripts against the protos. Nothing here is served.

import type * as group from "../../sdk/typescript/src/gen/braid/log/v1/group_pb.js";
import type * as log from "../../sdk/typescript/src/gen/braid/log/v1/log_pb.js";
import type * as topic from "../../sdk/typescript/src/gen/braid/log/v1/topic_pb.js";
import type * as membership from "../../sdk/typescript/src/gen/braid/membership/v1/membership_pb.js";
import type * as rebalancer from "../../sdk/typescript/src/gen/braid/rebalancer/v1/rebalancer_pb.js";
import type * as status from "../../sdk/typescript/src/gen/braid/rebalancer/v1/status_pb.js";
import type * as topology from "../../sdk/typescript/src/gen/braid/topology/v1/topology_pb.js";

declare global {
  namespace pb {
    type Group = group.GroupJson;
    type GroupDetail = group.DescribeGroupResponseJson;
    type Health = status.HealthJson;
    type Member = membership.MemberJson;
    type Plan = rebalancer.PlanResponseJson;
    type Range = topic.RangeJson;
    type Record = log.RecordJson;
    type Segment = topic.SegmentJson;
    type Status = status.GetStatusResponseJson;
    type Topic = topic.TopicJson;
    type TopicDetail = topic.DescribeTopicResponseJson;
    type Topology = topology.TopologyJson;

    /** The request and the response of each procedure that the console calls. */
    interface Procedures {
      "log.v1.GroupService/DescribeGroup": [group.DescribeGroupRequestJson, GroupDetail];
      "log.v1.GroupService/ListGroups": [group.ListGroupsRequestJson, group.ListGroupsResponseJson];
      "log.v1.LogService/Fetch": [log.FetchRequestJson, log.FetchResponseJson];
      "log.v1.TopicService/DescribeTopic": [topic.DescribeTopicRequestJson, TopicDetail];
      "log.v1.TopicService/ListTopics": [topic.ListTopicsRequestJson, topic.ListTopicsResponseJson];
      "membership.v1.MembershipService/ListMembers": [object, membership.ListMembersResponseJson];
      "rebalancer.v1.RebalancerService/Plan": [object, Plan];
      "rebalancer.v1.StatusService/GetStatus": [object, Status];
      "topology.v1.TopologyService/GetTopology": [object, topology.GetTopologyResponseJson];
    }
  }

  /** What an element may hold. A string is always text. */
  type Child = Node | string | false | undefined | Child[];
}
