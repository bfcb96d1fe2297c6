"""Seeded inputs, made once and kept in the work folder, with their true top counts."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Ranks = NDArray[np.int64]
Rows = list[tuple[str, int]]

WORK = Path(os.environ["SHARDTOP_BENCH"]).resolve()
STEP = 1_000_000


def zipf(events: int, keys: int, exponent: float, seed: int) -> Ranks:
    weights = np.cumsum(np.arange(1, keys + 1, dtype=np.float64) ** -exponent)
    draws = np.random.default_rng(seed).random(events)
    return np.searchsorted(weights / weights[-1], draws).astype(np.int64)


def short_key(rank: int) -> str:
    """8 to 20 bytes, in no relation to the rank."""
    scrambled = (rank * 2654435761 + 12345) % 2**32
    return f"{scrambled:08x}" + "/item/detail"[: (scrambled >> 7) % 13]


def url(rank: int) -> str:
    """200 bytes, of which the first 60 are the same for all."""
    start = "https://shop.example.com/catalogue/department/section/items/" + short_key(rank)
    return (start + "?utm_source=newsletter&utm_medium=email" * 4)[:200]


def spell(ranks: Ranks, key: Callable[[int], str]) -> Iterator[list[str]]:
    unique, places = np.unique(ranks, return_inverse=True)
    keys = np.array([key(rank) for rank in unique.tolist()], dtype=object)
    for start in range(0, len(ranks), STEP):
        yield keys[places[start : start + STEP]].tolist()


LINES: dict[str, tuple[Callable[[], Ranks], Callable[[int], str]]] = {
    "W1": (lambda: zipf(10 * STEP, STEP, 1.1, 1), short_key),
    "W2": (lambda: zipf(20 * STEP, 10 * STEP, 0.8, 2), short_key),
    "W1x10": (lambda: zipf(100 * STEP, 10 * STEP, 1.1, 3), short_key),
    "small": (lambda: zipf(10_000, 1000, 1.1, 4), short_key),
    "uniform": (lambda: zipf(10 * STEP, 5 * STEP, 0, 5), short_key),
    "hot-key": (lambda: zipf(10 * STEP, STEP, 4, 6), short_key),
    "urls": (lambda: zipf(2 * STEP, STEP, 1.0, 7), url),
    "sorted": (lambda: np.sort(zipf(10 * STEP, STEP, 1.1, 8))[::-1], short_key),
}


@dataclass
class Lines:
    name: str
    path: Path
    events: int
    distinct: int
    top_counts: list[int]

    def check(self, system: str, rows: Rows, k: int) -> bool:
        """Counts alone are compared, since the peers break ties in their own ways."""
        is_right = [count for _, count in rows] == self.top_counts[:k]
        if system == "shardtop" and not is_right:
            raise AssertionError(f"shardtop is wrong on {self.name}")
        return is_right


def made(name: str, write: Callable[[Path], object]) -> Path:
    path = WORK / "data" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name("draft")
        write(draft)
        draft.rename(path)
    return path


def write_lines(path: Path, blocks: Iterator[list[str]], header: str = "") -> None:
    with path.open("w") as out:
        out.write(header)
        out.writelines("\n".join(block) + "\n" for block in blocks)


def lines(name: str) -> Lines:
    def write_with_truth(truth: Path) -> None:
        draw, key = LINES[name]
        ranks = draw()
        write_lines(truth.with_name(f"{name}.txt"), spell(ranks, key))
        counts = np.sort(np.unique(ranks, return_counts=True)[1])[::-1]
        truth.write_text(json.dumps([len(ranks), len(counts), counts[:10_000].tolist()]))

    truth = made(f"{name}.json", write_with_truth)
    return Lines(name, truth.with_suffix(".txt"), *json.loads(truth.read_text()))


def real(name: str) -> Path | None:
    """The words, csv and jsonl workloads repeat real files, if SHARDTOP_TEST_DATA has them."""
    if "SHARDTOP_TEST_DATA" not in os.environ:
        return None
    data = Path(os.environ["SHARDTOP_TEST_DATA"])
    pattern, times = {
        "words.txt": ("war-and-peace/*.txt", 20),
        "rows.csv": ("earthquakes.csv", 60),
        "rows.jsonl": ("wikipedia-edits.jsonl", 130),
    }[name]
    text = b"".join(path.read_bytes() for path in sorted(data.glob(pattern)))
    header = text[: text.index(b"\n") + 1] if name.endswith(".csv") else b""
    return made(name, lambda path: path.write_bytes(header + text[len(header) :] * times))


def generated(name: str) -> Path:
    """Stand-ins with the same fields as the real files."""
    ranks = zipf(STEP, 50_000, 1.0, 9)
    forms: dict[str, Callable[[int], str]] = {
        "words.txt": lambda n: " ".join(f"слово{n // (i + 1)}," for i in range(7)),
        "rows.csv": lambda n: f'{n % 90},{n % 180},{n % 89 / 10},{"0.25," * 30}"{n} km N, Land"',
        "rows.jsonl": lambda n: json.dumps(
            {f"other{i}": "value" for i in range(8)} | {"page": {"title": f"Page {n}"}}
        ),
    }
    columns = "latitude,longitude,mag," + "".join(f"c{i}," for i in range(30)) + "place\n"
    header = columns if name.endswith(".csv") else ""
    blocks = spell(ranks, forms[name])
    return made(f"generated-{name}", lambda path: write_lines(path, blocks, header))


def timed_events(end: int) -> Path:
    """50M events over the 30 days before `end`, in order of time, with 20 hosts."""
    events, seconds = 50 * STEP, 30 * 86_400

    def blocks() -> Iterator[list[str]]:
        random = np.random.default_rng(11)
        for block, keys in enumerate(spell(zipf(events, STEP, 1.1, 10), short_key)):
            times = end - seconds + (np.arange(STEP) + block * STEP) * seconds // events
            hosts = random.integers(0, 20, STEP).tolist()
            yield [f"{t},h{h},{k}" for t, h, k in zip(times.tolist(), hosts, keys, strict=True)]

    name = f"events-{end}.csv"
    for stale in set((WORK / "data").glob("events-*.csv")) - {WORK / "data" / name}:
        stale.unlink()
    return made(name, lambda path: write_lines(path, blocks(), "time,host,key\n"))


def phrases(count: int) -> Path:
    """So many different four-word phrases, and a thousand that come again."""

    def phrase(n: int) -> str:
        n = n * 2654435761 % 2**32
        return " ".join(f"{'word'[: i + 1]}{n >> 8 * i & 255:03}" for i in range(4))

    def blocks() -> Iterator[list[str]]:
        for start in range(0, count, STEP):
            again = [phrase(n) for n in range(1000) for _ in range(1000 // (n + 1))]
            yield [phrase(n) for n in range(start, start + STEP)] + again

    return made(f"phrases-{count}.txt", lambda path: write_lines(path, blocks()))
