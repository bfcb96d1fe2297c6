"""Runs each page's `console` blocks in one shell, and compares what they print.

`...` in the expected output stands for anything.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BINARY, ROOT

BLOCK = re.compile(r"```console\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
PAGES = [it for it in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if BLOCK.search(it.read_text())]
END = "--- end of a command ---"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows(page, tmp_path):
    for name in ("proto", "examples", "docs", "LICENSE-APACHE", "LICENSE-MIT"):
        (tmp_path / name).symlink_to(ROOT / name)
    steps = [step for block in BLOCK.findall(page.read_text()) for step in COMMAND.findall(block)]
    script = "set -e; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT\n"
    for command, _ in steps:
        # A reader sees a server start before typing on.
        pause = "\nsleep 1" if command.endswith("&") else ""
        script += f"{command}{pause}\necho '{END}'\n"
    path = f"{BINARY.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for (command, expected), found in zip(steps, done.stdout.split(END), strict=False):
        pattern = re.escape(" ".join(expected.split())).replace(re.escape("..."), ".*")
        assert re.fullmatch(pattern, " ".join(found.split())), f"{command}\n{found}"
