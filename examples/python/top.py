"""Writes events to a running server and asks for the top keys, with stubs made by grpcio-tools.

docs/api.md shows how to make the stubs and run this.
"""

import sys
import uuid

import grpc
from shardtop.v1 import shardtop_pb2 as pb
from shardtop.v1 import shardtop_pb2_grpc as services


def main(address: str) -> None:
    with grpc.insecure_channel(address) as channel:
        shardtop = services.ShardTopStub(channel)
        sales = [("pear", 5, "north"), ("fig", 2, "north"), ("fig", 7, "south")]
        events = [pb.Event(key=key, weight=n, labels={"shop": shop}) for key, n, shop in sales]
        # With a key of its own, a request can be sent again after any failure and counts once.
        write = pb.WriteRequest(stream="fruit", events=events, idempotency_key=str(uuid.uuid4()))
        shardtop.Write(write, timeout=10)

        answer = shardtop.Top(pb.TopRequest(scope=pb.Scope(stream="fruit", last="1h")), timeout=10)
        for bucket in answer.buckets:
            print(bucket.doc_count, bucket.key)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7411")
