"""Timing, and the results that it leaves."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

from workloads import WORK

T = TypeVar("T")
RUNS = 5


@dataclass
class Result:
    table: str
    row: str
    system: str
    value: float
    is_right: bool = True


def results_path(suite: str) -> Path:
    return WORK / "results" / f"{suite}.jsonl"


def record(suite: str, result: Result) -> None:
    wrong = "" if result.is_right else "  (wrong answer)"
    print(f"{result.table:10} {result.row:40} {result.system:12} {result.value:10.4g}{wrong}")
    with results_path(suite).open("a") as out:
        print(json.dumps(asdict(result)), file=out)


def median_seconds(work: Callable[[], T], runs: int = RUNS) -> tuple[float, T]:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        outcome = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), outcome


def output_of(command: Sequence[str | Path]) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def with_peak_memory(command: Sequence[str | Path]) -> tuple[float, str]:
    """The command's peak resident memory in MB, and its output."""
    report = WORK / "peak"
    output = output_of(["/usr/bin/time", "--format=%M", f"--output={report}", *command])
    return int(report.read_text()) * 1024 / 1e6, output


def memory_mb(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def disk_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
