"""Produces the lines of standard input or consumes them, and prints how long that took.

The bench program runs it, with the arguments: produce|consume HOST:PORT TOPIC VALUE_BYTES RECORDS.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import braid
from braid.log.v1.log_pb2 import ProduceRequest, SubscribeRequest

CALLS_IN_FLIGHT = 4
CALL_BYTES = 512 << 10


def produce(client: braid.Client, topic: str, size: int, values: list[bytes]) -> None:
    per_call = CALL_BYTES // size

    def call(first: int) -> None:
        request = ProduceRequest(topic=topic)
        for value in values[first : first + per_call]:
            request.records.add(value=value)
        client.log.Produce(request)

    with ThreadPoolExecutor(CALLS_IN_FLIGHT) as pool:
        list(pool.map(call, range(0, len(values), per_call)))


def consume(client: braid.Client, topic: str, size: int, count: int) -> None:
    for response in client.log.Subscribe(SubscribeRequest(topic=topic)):
        for record in response.records:
            if len(record.value) != size:
                raise ValueError(f"read a value of {len(record.value)} bytes")
        count -= len(response.records)
        if count <= 0:
            return


def main() -> None:
    direction, address, topic, size, count = sys.argv[1:]
    values = sys.stdin.buffer.read().splitlines()
    with braid.Client(address) as client:
        began = time.perf_counter()
        if direction == "produce":
            produce(client, topic, int(size), values)
        else:
            consume(client, topic, int(size), int(count))
        print(f"{time.perf_counter() - began:.6f}s")


if __name__ == "__main__":
    main()
