"""A connection to one node, and the generated stubs over it."""

from __future__ import annotations

import grpc
from grpc_status import rpc_status

from braid.auth.v1.token_pb2_grpc import TokenServiceStub
from braid.log.v1.error_pb2 import ErrorDetail
from braid.log.v1.group_pb2_grpc import GroupServiceStub
from braid.log.v1.log_pb2_grpc import LogServiceStub
from braid.log.v1.topic_pb2_grpc import TopicServiceStub
from braid.membership.v1.membership_pb2_grpc import MembershipServiceStub
from braid.rebalancer.v1.rebalancer_pb2_grpc import RebalancerServiceStub
from braid.rebalancer.v1.status_pb2_grpc import StatusServiceStub
from braid.replication.v1.node_pb2_grpc import NodeServiceStub
from braid.replication.v1.vnode_pb2_grpc import VnodeServiceStub
from braid.topology.v1.topology_pb2_grpc import TopologyServiceStub


def channel_options() -> list[tuple[str, int]]:
    """Return the options that any channel to Braid needs, such as one from `grpc.aio`."""
    return [
        # gRPC's default is 4 MiB, and one record may have 8. The node bounds its responses.
        ("grpc.max_receive_message_length", -1),
        # A failed Produce lists up to 100,000 stored records in a trailer.
        ("grpc.max_metadata_size", 1 << 20),
        # Without pings, a stream from a node that has vanished would wait for ever.
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
        # By default, a node that is back after a long outage is noticed two minutes late.
        ("grpc.max_reconnect_backoff_ms", 2_000),
    ]


class Client:
    """A stub for each service that applications and operators call. Threads may share it.

    `address` is the `host:port` of any node. `token` comes from `braid token create`, and `ca`
    is the PEM certificate of the cluster's authority. Either turns TLS on, so a token is never
    sent in the clear.
    """

    def __init__(
        self, address: str = "127.0.0.1:7400", *, token: str | None = None, ca: bytes | None = None
    ) -> None:
        if "/" in address or "," in address:
            raise ValueError(
                f"the address {address!r} is not one host:port, such as 127.0.0.1:7400"
            )
        if token or ca:
            credentials = grpc.ssl_channel_credentials(ca)
            if token:
                bearer = grpc.access_token_call_credentials(token)
                credentials = grpc.composite_channel_credentials(credentials, bearer)
            self.channel = grpc.secure_channel(address, credentials, channel_options())
        else:
            self.channel = grpc.insecure_channel(address, channel_options())

        self.log = LogServiceStub(self.channel)
        self.topics = TopicServiceStub(self.channel)
        self.groups = GroupServiceStub(self.channel)
        self.membership = MembershipServiceStub(self.channel)
        self.topology = TopologyServiceStub(self.channel)
        self.rebalancer = RebalancerServiceStub(self.channel)
        self.status = StatusServiceStub(self.channel)
        self.vnodes = VnodeServiceStub(self.channel)
        self.node = NodeServiceStub(self.channel)
        self.tokens = TokenServiceStub(self.channel)

    def close(self) -> None:
        """End every call and the connection."""
        self.channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def error_detail(error: grpc.RpcError) -> ErrorDetail | None:
    """Return Braid's account of a failed call: its reason, and whether a write may be stored.

    A write that fails without one, as on a broken connection, may have been stored.
    """
    status = rpc_status.from_call(error)
    detail = ErrorDetail()
    if status is not None and any(packed.Unpack(detail) for packed in status.details):
        return detail
    return None
