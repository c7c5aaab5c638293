"""On a secured cluster: the largest record there and back, an error's detail, and no token."""

import os
from pathlib import Path

import grpc

import braid
from braid.log.v1.error_pb2 import Reason
from braid.log.v1.log_pb2 import FetchRequest, ProduceRequest, Record
from braid.log.v1.topic_pb2 import CreateTopicRequest

address, ca = os.environ["BRAID_ADDR"], Path(os.environ["BRAID_TLS_CA"]).read_bytes()

with braid.Client(address, token=os.environ["BRAID_TOKEN"], ca=ca) as client:
    client.topics.CreateTopic(CreateTopicRequest(name="large"))
    # The first record leaves a response just short of full, so the second joins it.
    records = [Record(value=bytes(size)) for size in ((4 << 20) - 1024, 8 << 20)]
    client.log.Produce(ProduceRequest(topic="large", records=records))
    response = client.log.Fetch(FetchRequest(topic="large", max_bytes=4 << 20))
    print("fetched", *(len(record.value) for record in response.records))
    try:
        client.log.Fetch(FetchRequest(topic="absent"))
    except grpc.RpcError as error:
        detail = braid.error_detail(error)
        print("reason", detail and Reason.Name(detail.reason).removeprefix("REASON_"))

with braid.Client(address, ca=ca) as client:
    try:
        client.log.Fetch(FetchRequest(topic="large"))
    except grpc.RpcError as error:
        print("code", error.code().name.lower())
