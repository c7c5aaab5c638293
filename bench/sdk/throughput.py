"""Measures how fast the Python SDK produces and consumes, on a topic that it then deletes."""

import argparse
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import braid
from braid.log.v1.log_pb2 import ProduceRequest, SubscribeRequest
from braid.log.v1.topic_pb2 import CreateTopicRequest, DeleteTopicRequest

CALLS_IN_FLIGHT = 4
CALL_RECORDS = 1000
CALL_BYTES = 1 << 20
TOTAL_BYTES = 256 << 20


def produce(client: braid.Client, topic: str, size: int, count: int) -> int:
    per_call = max(1, min(CALL_RECORDS, CALL_BYTES // size))
    values = [os.urandom(size) for _ in range(per_call)]

    def call(first: int) -> int:
        request = ProduceRequest(topic=topic)
        for i, value in zip(range(first, count), values, strict=False):
            request.records.add(key=b"%d" % i, value=value)
        return int(client.log.Produce(request).stored)

    with ThreadPoolExecutor(CALLS_IN_FLIGHT) as pool:
        return sum(pool.map(call, range(0, count, per_call)))


def consume(client: braid.Client, topic: str, size: int, count: int) -> int:
    read = 0
    for response in client.log.Subscribe(SubscribeRequest(topic=topic)):
        for record in response.records:
            if len(record.value) != size:
                raise ValueError(f"read a value of {len(record.value)} bytes")
        read += len(response.records)
        if read >= count:
            break
    return read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("address", help="host:port of any node")
    parser.add_argument("size", type=int, help="bytes in each value")
    parser.add_argument("count", type=int, nargs="?", help="default 1,000,000, or 256 MiB if less")
    args = parser.parse_args()
    if args.size < 1 or (args.count is not None and args.count < 1):
        parser.error("size and count must be positive")
    count = args.count or max(1, min(1_000_000, TOTAL_BYTES // args.size))
    topic = f"bench-{uuid.uuid4()}"

    with braid.Client(args.address) as client:
        client.topics.CreateTopic(CreateTopicRequest(name=topic))
        try:
            for phase in (produce, consume):
                began = time.perf_counter()
                done = phase(client, topic, args.size, count)
                rate = done / (time.perf_counter() - began)
                print(f"{phase.__name__}: {done} records of {args.size} B, {rate:.0f} records/s")
        finally:
            client.topics.DeleteTopic(DeleteTopicRequest(name=topic))


if __name__ == "__main__":
    main()
