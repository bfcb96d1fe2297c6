"""Every question through every interface, and shapes of use that no peer is run on."""

import http.client
import itertools
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import workloads
from cluster import SHARDTOP, Server, cluster, fresh_folder, server
from measure import Result, median_seconds, output_of

KEY = workloads.short_key(5)
# As flags, and as a query string.
QUESTIONS = {
    "top -k 100": "top?k=100",
    "top -k 10000": "top?k=10000",
    "top --one-round": "top?one_round",
    f"count --key {KEY}": f"count?key={KEY}",
    f"count --approx --key {KEY}": f"count?approx&key={KEY}",
    "contains --key absent": "contains?key=absent",
    "distinct": "distinct",
    "export": "export",
}


class Http:
    def __init__(self, to: Server) -> None:
        self.connection = http.client.HTTPConnection(to.url.removeprefix("http://"))

    def call(self, path: str, body: bytes | None = None) -> bytes:
        self.connection.request("POST" if body else "GET", f"/v1/streams/{path}", body)
        response = self.connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()


def questions(coordinator: Server, name: str) -> Iterator[Result]:
    path, over_http = workloads.lines(name).path, Http(coordinator)
    coordinator.run("ingest", "--stream", name, path)
    coordinator.wait_for_rest()
    for flags, query in QUESTIONS.items():
        args, row = [*flags.split(), "--json"], f"{flags.split(' --key')[0]}, {name}"
        if name == "W1x10" and flags == "export":
            continue
        ways = {
            "file": lambda: output_of([SHARDTOP, *args, path]),  # noqa: B023
            "command line": lambda: coordinator.run(*args, "--stream", name),  # noqa: B023
            "HTTP": lambda: over_http.call(f"{name}/{query}").decode(),  # noqa: B023
        }
        counts = set()
        for way, ask in ways.items():
            seconds, answer = median_seconds(ask, 1 if way == "file" and name == "W1x10" else 3)
            first = json.loads(answer.partition("\n")[0])
            counts.add(json.dumps(first.get("buckets", first.get("estimate", first))))
            yield Result("questions", row, way, seconds * 1000)
        assert len(counts) == 1 or "--one-round" in flags, row


def figure(row: str, value: float) -> Result:
    return Result("shapes", row, "shardtop", value)


def http_against_grpc(coordinator: Server) -> Iterator[Result]:
    lines, over_http = workloads.lines("W1"), Http(coordinator)
    text = lines.path.read_bytes()
    cuts = [0, *(text.index(b"\n", at) + 1 for at in range(8 << 20, len(text), 8 << 20)), len(text)]
    bodies = [text[start:end] for start, end in itertools.pairwise(cuts)]

    def post_at_once() -> str:
        with ThreadPoolExecutor(4) as pool:
            return str(list(pool.map(lambda it: Http(coordinator).call("four/events", it), bodies)))

    ways = {
        "HTTP, four connections": post_at_once,
        "gRPC": lambda: coordinator.run("ingest", "--stream", "grpc", lines.path),
        "HTTP, one connection": lambda: str([over_http.call("http/events", it) for it in bodies]),
    }
    for way, ingest in ways.items():
        yield figure(f"W1 over {way}: million events/s", 10 / median_seconds(ingest, 3)[0])
    assert coordinator.run("top", "-s", "grpc") == coordinator.run("top", "-s", "http")
    coordinator.wait_for_rest()
    yield figure("top 100 of W1 by the Rust client: ms", coordinator.latency("W1").p50_ms)
    seconds, _ = median_seconds(lambda: over_http.call("W1/top?k=100"), 200)
    yield figure("top 100 of W1 over HTTP, from Python: ms", seconds * 1000)


def small_writes(coordinator: Server) -> Iterator[Result]:
    def load(*args: str) -> dict[str, dict[str, float]]:
        report = json.loads(coordinator.run("load", "--json", "--duration", "4s", *args))
        return {**report, "all": {"rate": report["events_per_second"]}}

    flat_out = ("--rate", "0", "--query-rate", "0", "--clients", "64")
    yield figure(
        "batches of 1, 64 clients: events/s", load(*flat_out, "--batch", "1")["all"]["rate"]
    )
    top_rate = load(*flat_out)["all"]["rate"]
    yield figure("batches of 1,000, 64 clients: events/s", top_rate)
    idle = load("--rate", "2000", "--clients", "1", "--query-rate", "200")
    yield figure("top 100, nearly idle: p50 ms", idle["queries"]["p50_ms"])
    busy = load("--rate", str(int(top_rate / 2)), "--clients", "8", "--query-rate", "200")
    yield figure("top 100 at half that rate: p99 ms", busy["queries"]["p99_ms"])
    over_http = Http(coordinator)
    seconds, _ = median_seconds(
        lambda: [over_http.call(f"s{n}/events", b"k") for n in range(5000)], 1
    )
    yield figure("5,000 streams: first write to each, ms", seconds / 5)
    yield figure("5,000 streams: top 100 of W1, ms", coordinator.latency("W1").p50_ms)


def shard_counts() -> Iterator[Result]:
    lines = workloads.lines("W1x10")
    for shards in (1, 4, 16, 64):
        with cluster(shards) as coordinator:
            coordinator.run("ingest", "--stream", "s", lines.path)
            found = coordinator.latency("s")
            lines.check("shardtop", found.rows, 100)
            yield figure(f"top 100 of W1x10 over {shards} shard processes: ms", found.p50_ms)


def fixed_memory() -> Iterator[Result]:
    lines = workloads.lines("W2")
    truth = json.loads(output_of([SHARDTOP, "top", "-k", "1000", "--json", lines.path]))["buckets"]
    counts = {it["key"]: it["doc_count"] for it in truth}
    with server("serve", "--shards", "5", "--data", fresh_folder("fixed")) as five:
        five.run("stream", "create", "s", "--capacity", "10000")
        seconds, _ = median_seconds(lambda: five.run("ingest", "-s", "s", lines.path), 1)
        found = json.loads(five.run("top", "-s", "s", "-k", "100", "--json"))["buckets"]
    assert all(it["doc_count"] <= counts[it["key"]] <= it["upper_bound"] for it in found)
    recall = sum(counts[it["key"]] >= lines.top_counts[99] for it in found) / 100
    yield figure("W2 with --capacity 10000 on 5 shards: million events/s", 20 / seconds)
    yield figure("W2 with --capacity 10000 on 5 shards: recall of the top 100", recall)


def run() -> Iterator[Result]:
    with cluster() as coordinator:
        for name in ("small", "W1", "W1x10"):
            yield from questions(coordinator, name)
        yield from http_against_grpc(coordinator)
        yield from small_writes(coordinator)
    yield from shard_counts()
    yield from fixed_memory()
