"""shardtop's processes, on loopback."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from measure import output_of
from workloads import WORK, Rows

RELEASE = Path(__file__).resolve().parent.parent / "target" / "release"
SHARDTOP = RELEASE / "shardtop"


@dataclass
class Latency:
    first_ms: float
    p50_ms: float
    rows: Rows


@dataclass
class Server:
    process: subprocess.Popen[str]
    url: str

    def run(self, *args: str | Path) -> str:
        return output_of([SHARDTOP, *args, "--server", self.url])

    def latency(self, stream: str, *args: str) -> Latency:
        found = json.loads(output_of([RELEASE / "examples" / "latency", self.url, stream, *args]))
        rows = [(it["key"], it["doc_count"]) for it in found["answer"]["buckets"]]
        return Latency(found["first_ms"], found["p50_ms"], rows)

    def wait_for_rest(self) -> None:
        """Until the shards have flushed and merged what they want to."""
        states = [self.run("status")]
        while len(states) < 5 or len(set(states[-5:])) > 1 or self.is_busy():
            time.sleep(1)
            states.append(self.run("status"))

    def is_busy(self) -> bool:
        running = int(Path("/proc/loadavg").read_text().split()[3].split("/")[0])
        return running > 1


def parse_rows(output: str) -> Rows:
    return [(key, int(count)) for count, key in (it.split("\t") for it in output.splitlines())]


def fresh_folder(name: str) -> Path:
    folder = WORK / "run" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


@contextmanager
def server(*args: str | Path) -> Iterator[Server]:
    command = [SHARDTOP, *args, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Server(process, process.stdout.readline().split()[-1])
        finally:
            process.kill()


@contextmanager
def cluster(shards: int = 5) -> Iterator[Server]:
    """A process for each shard, and one for the coordinator."""
    folder = fresh_folder("cluster")
    with ExitStack() as stack:
        started = [server("shard", "--data", folder / str(at)) for at in range(shards)]
        urls = ",".join(stack.enter_context(shard).url for shard in started)
        coordinator = stack.enter_context(server("coordinator", "--shard", urls))
        coordinator.run("status")
        yield coordinator
