"""Lists the members, watches the ring and asks for a plan."""

import os

import braid
from braid.membership.v1.membership_pb2 import ListMembersRequest, Status
from braid.rebalancer.v1.rebalancer_pb2 import PlanRequest
from braid.topology.v1.topology_pb2 import WatchTopologyRequest

with braid.Client(os.environ.get("BRAID_ADDR", "127.0.0.1:7400")) as client:
    for member in client.membership.ListMembers(ListMembersRequest()).members:
        print(f"member {member.name} is {Status.Name(member.status).removeprefix('STATUS_')}")

    # The ring comes at once, and again after each change.
    watch = client.topology.WatchTopology(WatchTopologyRequest())
    print(f"the ring has {len(next(watch).topology.vnodes)} vnodes")
    watch.cancel()

    plan = client.rebalancer.Plan(PlanRequest())
    print(f"the plan has {len(plan.moves)} moves")
