"""Real servers for the tests that need a browser or another language's library."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("SHARDTOP", ROOT / "target" / "debug" / "shardtop"))


class Shardtop:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}

    def serve(self, *args):
        command = [BINARY, *args, "--listen", "127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True)
        url = process.stdout.readline().split()[-1]
        self.processes[url] = process
        return url

    def stop(self, url):
        process = self.processes.pop(url)
        process.terminate()
        process.communicate()

    def run(self, *args, text=""):
        command = [BINARY, *args]
        done = subprocess.run(
            command, cwd=self.folder, input=text.encode(), capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture
def shardtop(tmp_path):
    servers = Shardtop(tmp_path)
    yield servers
    for url in reversed(list(servers.processes)):
        servers.stop(url)
