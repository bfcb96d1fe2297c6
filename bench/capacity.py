"""One shard: more keys than memory, its size at rest, and how soon it answers after a restart."""

import time
from collections.abc import Iterator

import workloads
from cluster import fresh_folder, parse_rows, server
from measure import Result, median_seconds, memory_mb


def figure(row: str, value: float) -> Result:
    return Result("shard", row, "shardtop", value)


def phrases(millions: int) -> Iterator[Result]:
    path, name = workloads.phrases(millions * workloads.STEP), f"{millions}M phrases in 256 MiB"
    with server("shard", "--data", fresh_folder("phrases"), "--memory", "256MiB") as shard:
        seconds, _ = median_seconds(lambda: shard.run("ingest", "--stream", "s", path), 1)
        yield figure(f"{name}: ingest, s", seconds)
        seconds, output = median_seconds(lambda: shard.run("top", "-s", "s", "-k", "100"), 1)
        expected = [1 + millions * (1000 // rank) for rank in range(1, 101)]
        assert [count for _, count in parse_rows(output)] == expected
        yield figure(f"{name}: first top 100, s", seconds)
        shard.wait_for_rest()
        yield figure(f"{name}: peak memory, MB", memory_mb(shard.process.pid, "VmHWM"))


def restarts() -> Iterator[Result]:
    lines = workloads.lines("W2")
    for how in ("a kill", "a clean stop"):
        data = ("shard", "--data", str(fresh_folder("restart")))
        with server(*data) as shard:
            shard.run("ingest", "--stream", "s", lines.path)
            if how == "a clean stop":
                shard.wait_for_rest()
                shard.run("top", "-s", "s", "-k", "100")
                bytes_a_key = memory_mb(shard.process.pid, "VmRSS") * 1e6 / lines.distinct
                yield figure("W2 at rest: memory, bytes a key", bytes_a_key)
                shard.process.terminate()
                shard.process.wait()
        start = time.perf_counter()
        with server(*data) as shard:
            lines.check("shardtop", parse_rows(shard.run("top", "-s", "s", "-k", "100")), 100)
            yield figure(f"W2: first answer after {how}, s", time.perf_counter() - start)


def run() -> Iterator[Result]:
    yield from restarts()
    for millions in (6, 60):
        yield from phrases(millions)
