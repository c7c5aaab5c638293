"""Reads three records as a member of a group. The next run goes on after them."""

import os

import braid
from braid.log.v1.group_pb2 import CommitRequest
from braid.log.v1.log_pb2 import ConsumeRequest

topic, group = "orders", "billing"

with braid.Client(os.environ.get("BRAID_ADDR", "127.0.0.1:7400")) as client:
    handled = 0
    # The membership lasts as long as the call.
    for response in client.log.Consume(ConsumeRequest(topic=topic, group=group, text=True)):
        wanted = response.records[: 3 - handled]
        for record in wanted:
            print(record.key_text, record.value_text)
        if wanted:
            # A receipt covers its record and all that came before it.
            client.groups.Commit(
                CommitRequest(topic=topic, group=group, receipt=wanted[-1].receipt)
            )
        handled += len(wanted)
        if handled == 3:
            break
