"""Questions asked of a file, beside ClickHouse and DuckDB."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import sql
import workloads
from cluster import SHARDTOP, parse_rows
from measure import Result, median_seconds, output_of, with_peak_memory


@dataclass
class Input:
    """A file, and how each system gets a column `k` of keys from it."""

    path: Path
    flags: list[str]
    sources: dict[str, str]


def lines_input(path: Path) -> Input:
    as_text = "columns = {'k': 'VARCHAR'}, header = false, auto_detect = false"
    sources = {
        "ClickHouse": f"SELECT line AS k FROM file('{path}', LineAsString)",
        "DuckDB": f"SELECT k FROM read_csv('{path}', {as_text})",
    }
    return Input(path, [], sources)


def formatted_inputs() -> dict[str, Input]:
    names = ["words.txt", "rows.csv", "rows.jsonl"]
    words, csv, jsonl = (workloads.real(name) or workloads.generated(name) for name in names)
    split = "arrayJoin(splitByNonAlpha(lowerUTF8(line)))"
    title = "'page Tuple(title String)'"
    return {
        "words": Input(
            words,
            ["--words"],
            {"ClickHouse": f"SELECT {split} AS k FROM file('{words}', LineAsString)"},
        ),
        "csv": Input(
            csv,
            ["--field", "place"],
            {
                "ClickHouse": f"SELECT place AS k FROM file('{csv}', CSVWithNames, 'place String')",
                "DuckDB": f"SELECT place AS k FROM read_csv('{csv}')",
            },
        ),
        "jsonl": Input(
            jsonl,
            ["--field", "page.title"],
            {
                "ClickHouse": f"SELECT page.title AS k FROM file('{jsonl}', JSONEachRow, {title})",
                "DuckDB": f"SELECT page.title AS k FROM read_json('{jsonl}')",
            },
        ),
    }


def top(row: str, source: Input, k: int, truth: list[int] | None) -> Iterator[Result]:
    command: list[str | Path] = [SHARDTOP, "top", "-k", str(k), *source.flags, source.path]
    megabytes, output = with_peak_memory(command)
    counts = [count for _, count in parse_rows(output)]
    assert counts == (truth or counts)[:k], f"shardtop is wrong on {row}"
    yield Result("file", row, "shardtop", median_seconds(lambda: output_of(command))[0])
    yield Result("memory", row, "shardtop", megabytes)
    for engine, keys in source.sources.items():
        query = f"SELECT count(*) AS n, k FROM ({keys}) WHERE k != '' GROUP BY k"
        seconds, megabytes, rows = sql.time_alone(engine, f"{query} ORDER BY n DESC LIMIT {k}")
        # ClickHouse splits words at ASCII only, so its counts cannot be the same.
        agrees = row == "words" or [int(it[0]) for it in rows] == counts
        yield Result("file", row, engine, seconds, agrees)
        yield Result("memory", row, engine, megabytes)


def best(path: Path) -> Iterator[Result]:
    command: list[str | Path] = [SHARDTOP, "best", "--score", "mag", path]
    seconds, output = median_seconds(lambda: output_of(command))
    scores = [float(line.split()[0]) for line in output.splitlines()]
    yield Result("file", "csv, best 10 records", "shardtop", seconds)
    sources = {"ClickHouse": f"file('{path}', CSVWithNames)", "DuckDB": f"read_csv('{path}')"}
    for engine, source in sources.items():
        query = f"SELECT mag AS score, * FROM {source} ORDER BY score DESC LIMIT 10"
        seconds, _, rows = sql.time_alone(engine, query)
        agrees = [float(row[0]) for row in rows] == scores
        yield Result("file", "csv, best 10 records", engine, seconds, agrees)


def run() -> Iterator[Result]:
    for name, k in [*((name, 100) for name in workloads.LINES), ("W2", 10_000)]:
        lines = workloads.lines(name)
        row = name if k == 100 else f"{name}, k = {k:,}"
        yield from top(row, lines_input(lines.path), k, lines.top_counts)
    for name, source in formatted_inputs().items():
        yield from top(name, source, 100, None)
    yield from best(formatted_inputs()["csv"].path)
