import { type Client, type Transport, ConnectError, createClient } from "@connectrpc/connect";

import { TokenService } from "./gen/braid/auth/v1/token_pb.js";
import { type ErrorDetail, ErrorDetailSchema } from "./gen/braid/log/v1/error_pb.js";
import { GroupService } from "./gen/braid/log/v1/group_pb.js";
import { LogService } from "./gen/braid/log/v1/log_pb.js";
import { TopicService } from "./gen/braid/log/v1/topic_pb.js";
import { MembershipService } from "./gen/braid/membership/v1/membership_pb.js";
import { RebalancerService } from "./gen/braid/rebalancer/v1/rebalancer_pb.js";
import { StatusService } from "./gen/braid/rebalancer/v1/status_pb.js";
import { NodeService } from "./gen/braid/replication/v1/node_pb.js";
import { VnodeService } from "./gen/braid/replication/v1/vnode_pb.js";
import { TopologyService } from "./gen/braid/topology/v1/topology_pb.js";

/** A client for each service that applications and operators call. */
export interface Braid {
  log: Client<typeof LogService>;
  topics: Client<typeof TopicService>;
  groups: Client<typeof GroupService>;
  membership: Client<typeof MembershipService>;
  topology: Client<typeof TopologyService>;
  rebalancer: Client<typeof RebalancerService>;
  status: Client<typeof StatusService>;
  vnodes: Client<typeof VnodeService>;
  node: Client<typeof NodeService>;
  tokens: Client<typeof TokenService>;
}

/** Makes the clients over any transport, such as a browser's from `@connectrpc/connect-web`. */
export function createClients(transport: Transport): Braid {
  return {
    log: createClient(LogService, transport),
    topics: createClient(TopicService, transport),
    groups: createClient(GroupService, transport),
    membership: createClient(MembershipService, transport),
    topology: createClient(TopologyService, transport),
    rebalancer: createClient(RebalancerService, transport),
    status: createClient(StatusService, transport),
    vnodes: createClient(VnodeService, transport),
    node: createClient(NodeService, transport),
    tokens: createClient(TokenService, transport),
  };
}

/**
 * Braid's account of a failed call: its reason, and whether a write may have been stored.
 * A write that fails without one, as on a broken connection, may have been stored.
 */
export function errorDetail(error: unknown): ErrorDetail | undefined {
  return ConnectError.from(error).findDetails(ErrorDetailSchema)[0];
}
