"""Thirty days of labelled events over five shard processes, beside ClickHouse ordered by time."""

import time
from collections.abc import Iterator

import sql
import workloads
from cluster import cluster, fresh_folder
from measure import Result, median_seconds

HOUR, DAY = 3600, 86_400
ROW = "30 days, 20 label sets"


def run() -> Iterator[Result]:
    # Not on the hour, so that windows have minutes at their edges.
    end = int(time.time()) // (6 * HOUR) * 6 * HOUR - 23 * 60
    path = workloads.timed_events(end)
    windows = {
        "last hour": (end - HOUR, end),
        "last day": (end - DAY, end),
        "last week": ((end - 7 * DAY) // HOUR * HOUR, end),
        "11 days 5 hours": ((end - 12 * DAY) // HOUR * HOUR, (end // HOUR - 19) * HOUR),
    }
    cases = [(name, host) for name in windows for host in ("", "h7")]
    ours = {}
    with cluster() as coordinator:
        flags = ["--field", "key", "--time", "time", "--label", "host"]
        seconds, _ = median_seconds(lambda: coordinator.run("ingest", "-s", "s", *flags, path), 1)
        yield Result("ingest", ROW, "shardtop", 50 / seconds)
        coordinator.wait_for_rest()
        for name, host in cases:
            scope = ["--from", str(windows[name][0]), "--to", str(windows[name][1])]
            ours[name, host] = coordinator.latency(
                "s", *scope, *[f"--where=host={host}"] * bool(host)
            )

    with sql.clickhouse(fresh_folder("clickhouse")) as query:
        columns = "time DateTime, host LowCardinality(String), key String"
        query(f"CREATE TABLE events ({columns}) ENGINE MergeTree ORDER BY time {sql.FSYNC}")
        insert = f"INSERT INTO events SELECT * FROM file('{path}', CSVWithNames, '{columns}')"
        yield Result("ingest", ROW, "ClickHouse", 50 / median_seconds(lambda: query(insert), 1)[0])
        query("OPTIMIZE TABLE events FINAL")
        for name, host in cases:
            where = "time >= {} AND time < {}".format(*windows[name])
            where += f" AND host = '{host}'" * bool(host)
            select = f"SELECT key, count() AS n FROM events WHERE {where} GROUP BY key"
            select += " ORDER BY n DESC, key LIMIT 100"
            seconds, rows = median_seconds(lambda: query(select), 21)  # noqa: B023
            found, row = ours[name, host], name + ", one host" * bool(host)
            assert found.rows == [(key, int(count)) for key, count in rows], row
            yield Result("window", row, "shardtop", found.p50_ms)
            yield Result("window", row, "first call", found.first_ms)
            yield Result("window", row, "ClickHouse", seconds * 1000)
