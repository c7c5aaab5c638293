"""Creates a topic and writes three records to it."""

import os

import grpc

import braid
from braid.log.v1.log_pb2 import ProduceRequest, Record
from braid.log.v1.topic_pb2 import CreateTopicRequest

with braid.Client(os.environ.get("BRAID_ADDR", "127.0.0.1:7400")) as client:
    try:
        client.topics.CreateTopic(CreateTopicRequest(name="orders"))
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ALREADY_EXISTS:
            raise

    records = [Record(key=b"order-1", value=event) for event in (b"placed", b"paid", b"shipped")]
    # This returns once a quorum has synced every record.
    response = client.log.Produce(ProduceRequest(topic="orders", records=records))
    print(f"stored {response.stored} records")
