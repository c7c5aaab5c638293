"""Client for Braid, a durable log store.

Messages are in the generated modules, such as `braid.log.v1.log_pb2`.
"""

from braid.client import Client, channel_options, error_detail

__all__ = ["Client", "channel_options", "error_detail"]
