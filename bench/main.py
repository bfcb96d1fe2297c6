"""Runs the suites that are named, or all of them."""

import importlib
import sys

import report
from measure import record, results_path

SUITES = ["files", "stored", "windows", "capacity", "interfaces", "sketches"]


def main() -> None:
    for suite in sys.argv[1:] or SUITES:
        if suite not in SUITES:
            sys.exit(f"there is no suite {suite!r}; the suites are {', '.join(SUITES)}")
        results_path(suite).parent.mkdir(parents=True, exist_ok=True)
        results_path(suite).write_text("")
        for result in importlib.import_module(suite).run():
            record(suite, result)
    report.write()


if __name__ == "__main__":
    main()
