"""The errors that `sketch_errors.rs` measures."""

import json
from collections.abc import Iterator

from cluster import RELEASE
from measure import Result, output_of


def results(lines: str) -> Iterator[Result]:
    for found in map(json.loads, lines.splitlines()):
        for figure in ("error", "theory", "coverage"):
            yield Result(found["sketch"], str(found["size"]), figure, found[figure])


def run() -> Iterator[Result]:
    yield from results(output_of([RELEASE / "examples" / "sketch_errors"]))
