"""Writes the latest results into the docs, between `<!-- NAME -->` and `<!-- end -->`."""

import json
import re
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
from measure import Result
from workloads import WORK

DOCS = Path(__file__).resolve().parent.parent / "docs"
PEERS = ["ClickHouse", "DuckDB", "Redis", "OpenSearch"]
SKETCHES = {
    "HyperLogLog": ("different keys", "of the count"),
    "MinHash": ("keys in each set", "of the intersection"),
    "Count-Min": ("events", "of the total"),
    "Misra-Gries": ("events", "of the total"),
}
CHARTED = {
    "file": "file",
    "ingest": "ingest",
    "query": "stored",
    "one shard": "one shard",
    "window": "window",
}

Table = dict[str, dict[str, Result]]


def load() -> dict[str, Table]:
    tables: dict[str, Table] = defaultdict(lambda: defaultdict(dict))
    for path in sorted((WORK / "results").glob("*.jsonl")):
        for result in (Result(**json.loads(line)) for line in path.read_text().splitlines()):
            tables[result.table][result.row][result.system] = result
    return tables


def lead(name: str, row: dict[str, Result]) -> float | None:
    """How many times better than the best peer."""
    peers = [row[peer].value for peer in PEERS if peer in row]
    if not peers:
        return None
    ours = row["shardtop"].value
    return ours / max(peers) if name == "ingest" else min(peers) / ours


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def markdown(name: str, table: Table) -> str:
    systems = list(dict.fromkeys(system for row in table.values() for system in row))
    has_peers = any(peer in systems for peer in PEERS)
    lines = [["", *systems] + ["lead"] * has_peers, ["---"] + ["--:"] * (len(systems) + has_peers)]
    for label, row in table.items():
        cells = [
            number(row[it].value) + "†" * (not row[it].is_right) if it in row else ""
            for it in systems
        ]
        if times := lead(name, row):
            cells.append(f"{number(times)}×" if times >= 1 else f"**{1 / times:.2f}× worse**")
        lines.append([label, *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def sketch_summary(tables: dict[str, Table]) -> str:
    text = "| sketch | worst error measured | least share within its bounds |\n|---|---|--:|\n"
    for name, (_, whole) in SKETCHES.items():
        rows = tables[name].values()
        error = max(row["error"].value for row in rows)
        coverage = min(row["coverage"].value for row in rows)
        text += f"| {name} | {100 * error:.2g}% {whole} | {coverage:.1%} |\n"
    return text


def plot_leads(tables: dict[str, Table]) -> None:
    leads = {
        f"{kind}: {label}": times
        for name, kind in CHARTED.items()
        for label, row in tables[name].items()
        if (times := lead(name, row))
    }
    figure, axes = plt.subplots(figsize=(8, 0.24 * len(leads) + 0.8), layout="constrained")
    colours = ["#2a6fdb" if times >= 1 else "#b3261e" for times in leads.values()]
    bars = axes.barh(list(leads), [times - 1 for times in leads.values()], left=1, color=colours)
    axes.bar_label(bars, [f"{number(times)}×" for times in leads.values()], padding=3)
    axes.set(xscale="log", xlim=(0.1, 2000), xlabel="times as fast as the fastest peer")
    axes.margins(y=0.01)
    axes.invert_yaxis()
    figure.savefig(DOCS / "performance.png", dpi=90)


def plot_sketches(tables: dict[str, Table]) -> None:
    figure, grid = plt.subplots(2, 2, figsize=(8, 5), layout="constrained")
    for axes, (name, (size, whole)) in zip(grid.flat, SKETCHES.items(), strict=True):
        for column, label, style in (("error", "measured", "o-"), ("theory", "theory", "--")):
            percents = [100 * row[column].value for row in tables[name].values()]
            axes.plot([int(it) for it in tables[name]], percents, style, label=label, markersize=3)
        axes.set(title=name, xscale="log", xlabel=size, ylabel=f"% {whole}", ylim=(0, None))
    grid[0][0].legend()
    figure.savefig(DOCS / "sketches.png", dpi=90)


def write() -> None:
    """A table that has no results is left as it is."""
    tables = load()
    texts = {name: markdown(name, table) for name, table in tables.items()}
    if all(name in tables for name in CHARTED):
        plot_leads(tables)
    if all(name in tables for name in SKETCHES):
        plot_sketches(tables)
        texts["sketches"] = sketch_summary(tables)
    for page in (DOCS / "performance.md", DOCS / "sketches.md"):
        marked = re.compile(r"(<!-- ([\w ]+) -->\n)(.*?)(?=<!-- end -->)<!-- end -->", re.DOTALL)
        text = marked.sub(
            lambda it: f"{it[1]}{texts.get(it[2], it[3])}<!-- end -->", page.read_text()
        )
        page.write_text(text)
