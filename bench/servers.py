"""Redis and OpenSearch on loopback, each fsyncing before it acknowledges."""

import http.client
import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cluster import free_port, fresh_folder, running, wait_until
from measure import Result, median_seconds
from workloads import WORK, Lines


def redis(lines: Lines) -> Iterator[Result]:
    """One pipelined ZINCRBY an event. Writing the commands out is not timed."""
    from redis import Redis

    folder, port, tools = fresh_folder("redis"), str(free_port()), WORK / "redis" / "bin"
    with lines.path.open() as keys, (folder / "commands").open("w") as out:
        start = "*4\r\n$7\r\nZINCRBY\r\n$1\r\nz\r\n$1\r\n1\r\n"
        out.writelines(f"{start}${len(key) - 1}\r\n{key[:-1]}\r\n" for key in keys)
    durable = ["--save", "", "--appendonly", "yes", "--appendfsync", "always"]
    place = ["--bind", "127.0.0.1", "--port", port, "--dir", str(folder)]
    with (
        running([tools / "redis-server", *place, *durable]),
        (folder / "commands").open() as commands,
    ):
        client = Redis("127.0.0.1", int(port), protocol=2)
        wait_until(client.ping)
        pipe = [str(tools / "redis-cli"), "-h", "127.0.0.1", "-p", port, "--pipe"]
        seconds, _ = median_seconds(
            lambda: subprocess.run(pipe, stdin=commands, capture_output=True, check=True), 1
        )
        yield Result("ingest", lines.name, "Redis", lines.events / seconds / 1e6)
        wait_until(lambda: not client.info("persistence")["aof_rewrite_in_progress"])
        for k in (100, 1000):
            command = ("ZREVRANGE", "z", 0, k - 1, "WITHSCORES")
            seconds, flat = median_seconds(lambda: client.execute_command(*command), 2000)  # noqa: B023
            is_right = lines.check("Redis", [("", int(count)) for count in flat[1::2]], k)
            yield Result("one shard", f"{lines.name}, k = {k}", "Redis", seconds * 1000, is_right)


def configure_opensearch(home: Path, folder: Path, port: int) -> None:
    shutil.copytree(home / "config", folder / "config")
    for name in ("plugins", "extensions"):
        (home / name).mkdir(exist_ok=True)
    options = folder / "config" / "jvm.options"
    options.write_text(options.read_text().replace("logs/", f"{folder}/"))
    settings = {
        "discovery.type": "single-node",
        "network.host": "127.0.0.1",
        "http.port": port,
        "transport.port": free_port(),
        "path.data": str(folder / "data"),
        "path.logs": str(folder),
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    (folder / "config" / "opensearch.yml").write_text(json.dumps(settings))


def opensearch(lines: Lines) -> Iterator[Result]:
    """Five shards, no replicas, no stored source; bulks of 10,000 on two connections."""
    folder, port, prefix = fresh_folder("opensearch"), free_port(), WORK / "opensearch"
    home = prefix / "libexec" / "opensearch"
    configure_opensearch(home, folder, port)
    # It refuses to run as root.
    user = "nobody" if os.getuid() == 0 else None
    for path in [folder, *folder.rglob("*")] if user else []:
        shutil.chown(path, "nobody")
    variables = {
        "HOME": str(folder),
        "OPENSEARCH_JAVA_HOME": str(prefix / "lib" / "jvm"),
        "OPENSEARCH_PATH_CONF": str(folder / "config"),
        "OPENSEARCH_TMPDIR": str(folder),
        "OPENSEARCH_JAVA_OPTS": "-Xms4g -Xmx4g",
    }

    def call(method: str, path: str, body: object = None) -> Any:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
        text = body if isinstance(body, str) or body is None else json.dumps(body)
        connection.request(method, path, text, {"Content-Type": "application/json"})
        answer = json.load(connection.getresponse())
        assert not answer.get("error") and not answer.get("errors"), answer
        return answer

    def ingest(index: str, bulks: list[str]) -> None:
        mappings = {"_source": {"enabled": False}, "properties": {"k": {"type": "keyword"}}}
        settings = {"number_of_shards": 5, "number_of_replicas": 0}
        call("PUT", f"/{index}", {"settings": settings, "mappings": mappings})
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda it: call("POST", f"/{index}/_bulk?filter_path=errors", it), bulks))
        call("POST", f"/{index}/_refresh")

    with running([home / "bin" / "opensearch"], user=user, env=os.environ | variables, cwd=folder):
        bulks = []
        with lines.path.open() as keys:
            while some := list(itertools.islice(keys, 10_000)):
                bulks.append("".join(f'{{"index":{{}}}}\n{{"k":"{it[:-1]}"}}\n' for it in some))
        wait_until(lambda: call("GET", "/_cluster/health"))
        ingest("warm-up", bulks[:20])
        seconds, _ = median_seconds(lambda: ingest("events", bulks), 1)
        for row in [lines.name] + ["W1, replicated (peer is not)"] * (lines.name == "W1"):
            yield Result("ingest", row, "OpenSearch", lines.events / seconds / 1e6)
        terms = {"size": 0, "aggs": {"top": {"terms": {"field": "k", "size": 100}}}}
        search = "/events/_search?request_cache=false"
        seconds, answer = median_seconds(lambda: call("POST", search, terms))
        rows = [(it["key"], it["doc_count"]) for it in answer["aggregations"]["top"]["buckets"]]
        is_right = lines.check("OpenSearch", rows, 100)
        yield Result("query", lines.name, "OpenSearch", seconds * 1000, is_right)
