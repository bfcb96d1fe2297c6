"""Durable ingest and queries on stored counts, over five shard processes, beside the peers."""

import itertools
import statistics
from collections.abc import Iterator
from pathlib import Path

import servers
import sql
import workloads
from cluster import cluster, fresh_folder, replicated, server
from measure import Result, disk_mb, median_seconds
from workloads import Lines

INGEST_RUNS = 5


def shardtop(lines: Lines) -> Iterator[Result]:
    times = []
    for run in range(INGEST_RUNS):
        with cluster() as coordinator:
            ingest = ("ingest", "--stream", "s", str(lines.path))
            times.append(median_seconds(lambda: coordinator.run(*ingest), 1)[0])  # noqa: B023
            if run > 0:
                continue
            for state, flags in [
                ("just ingested", []),
                ("", []),
                ("after a write", ["--after-write"]),
            ]:
                found = coordinator.latency("s", *flags)
                lines.check("shardtop", found.rows, 100)
                row = f"{lines.name}, {state}".rstrip(", ")
                yield Result("query", row, "shardtop", found.p50_ms)
                coordinator.wait_for_rest()
    yield Result("ingest", lines.name, "shardtop", lines.events / statistics.median(times) / 1e6)


def one_shard(lines: Lines) -> Iterator[Result]:
    folder = fresh_folder("one")
    with server("serve", "--data", folder) as alone:
        alone.run("ingest", "--stream", "s", lines.path)
        alone.wait_for_rest()
        yield Result("disk", lines.name, "shardtop", disk_mb(folder))
        for k in (100, 1000):
            found = alone.latency("s", "-k", str(k), "--calls", "2000")
            lines.check("shardtop", found.rows, k)
            yield Result("one shard", f"{lines.name}, k = {k}", "shardtop", found.p50_ms)


def with_replicas(lines: Lines) -> Iterator[Result]:
    with replicated() as coordinator:
        seconds, _ = median_seconds(lambda: coordinator.run("ingest", "-s", "s", lines.path), 1)
        found = coordinator.latency("s")
    lines.check("shardtop", found.rows, 100)
    yield Result("ingest", "W1, replicated (peer is not)", "shardtop", lines.events / seconds / 1e6)
    yield Result("query", "W1, replicated", "shardtop", found.p50_ms)


def split(lines: Lines) -> list[Path]:
    """Files of a million lines, one for each insert."""
    folder = fresh_folder("parts")
    parts: list[Path] = []
    with lines.path.open() as source:
        while text := "".join(itertools.islice(source, workloads.STEP)):
            parts.append(folder / f"{len(parts)}.txt")
            parts[-1].write_text(text)
    return parts


def clickhouse(lines: Lines) -> Iterator[Result]:
    parts, times = split(lines), []
    with sql.clickhouse(fresh_folder("clickhouse")) as query:

        def insert(table: str, select: str) -> None:
            for part in parts:
                query(f"INSERT INTO {table} " + select.format(f"file('{part}', LineAsString)"))

        for _ in range(INGEST_RUNS):
            query("DROP TABLE IF EXISTS raw SYNC")
            query(f"CREATE TABLE raw (k String) ENGINE MergeTree ORDER BY tuple() {sql.FSYNC}")
            times.append(median_seconds(lambda: insert("raw", "SELECT line FROM {}"), 1)[0])
        rate = lines.events / statistics.median(times) / 1e6
        yield Result("ingest", lines.name, "ClickHouse", rate)

        query(
            f"CREATE TABLE sums (k String, n UInt64) ENGINE SummingMergeTree ORDER BY k {sql.FSYNC}"
        )
        insert("sums", "SELECT line, count() FROM {} GROUP BY line")
        size = query("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND table = 'sums'")
        yield Result("disk", lines.name, "ClickHouse", int(size[0][0]) / 1e6)
        # The fastest of its exact ways stands for it.
        ways = [
            "SELECT k, count() AS c FROM raw GROUP BY k ORDER BY c DESC LIMIT 100",
            "SELECT k, sum(n) AS c FROM sums GROUP BY k ORDER BY c DESC LIMIT 100",
            "SELECT k, n FROM sums FINAL ORDER BY n DESC LIMIT 100",
        ]
        seconds, rows = min(median_seconds(lambda: query(way)) for way in ways)  # noqa: B023
        is_right = lines.check("ClickHouse", [(key, int(count)) for key, count in rows], 100)
        for state in ("", ", just ingested", ", after a write"):
            yield Result("query", lines.name + state, "ClickHouse", seconds * 1000, is_right)


def run() -> Iterator[Result]:
    for lines in map(workloads.lines, ("W1", "W2")):
        for system in (shardtop, clickhouse, one_shard, servers.redis, servers.opensearch):
            yield from system(lines)
    yield from with_replicas(workloads.lines("W1"))
