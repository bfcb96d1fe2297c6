"""ClickHouse and DuckDB. Run as a script, times one query with the engine's start-up left out."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import median_seconds, with_peak_memory

Query = Callable[[str], list[list[str]]]
FSYNC = "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"


@contextmanager
def clickhouse(folder: Path | None = None) -> Iterator[Query]:
    from chdb import session

    database = session.Session(str(folder)) if folder else session.Session()

    def query(sql: str) -> list[list[str]]:
        return [line.split("\t") for line in database.query(sql, "TSV").data().splitlines()]

    query("CREATE DATABASE bench")
    query("USE bench")
    try:
        yield query
    finally:
        database.close()


@contextmanager
def duckdb() -> Iterator[Query]:
    from duckdb import connect

    with connect() as database:
        database.execute("SET enable_progress_bar = false")
        yield lambda sql: [[str(it) for it in row] for row in database.execute(sql).fetchall()]


def time_alone(engine: str, sql: str) -> tuple[float, float, list[list[str]]]:
    """The median seconds, the peak memory in MB, and the rows."""
    megabytes, output = with_peak_memory([sys.executable, __file__, engine, sql])
    seconds, rows = json.loads(output)
    return seconds, megabytes, rows


if __name__ == "__main__":
    with clickhouse() if sys.argv[1] == "ClickHouse" else duckdb() as run:
        print(json.dumps(median_seconds(lambda: run(sys.argv[2]))))
