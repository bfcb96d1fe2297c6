"""shardtop's processes, on loopback."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
        while len(states) < 4 or len(set(states[-4:])) > 1 or self.is_busy():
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


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(is_ready: Callable[[], object]) -> None:
    """A server that is starting may fail in any way."""
    for _ in range(600):
        with suppress(Exception):
            if is_ready():
                return
        time.sleep(0.2)
    raise TimeoutError("a server did not get ready")


@contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **(quiet | options)) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def server(*args: str | Path) -> Iterator[Server]:
    with running([SHARDTOP, *args, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield Server(process, process.stdout.readline().split()[-1])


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


@contextmanager
def replicated() -> Iterator[Server]:
    """Three NATS nodes, and two shards of two replicas each."""
    folder = fresh_folder("replicated")
    clients, peers = ([f"nats://127.0.0.1:{free_port()}" for _ in range(3)] for _ in range(2))
    nats = ("--nats", ",".join(clients))
    with ExitStack() as stack:
        for at, (client, peer) in enumerate(zip(clients, peers, strict=True)):
            flags = f"-js -n n{at} -a 127.0.0.1 -p {client.split(':')[-1]} --cluster_name c"
            flags += f" --cluster {peer} --routes {','.join(peers)}"
            stack.enter_context(running(["nats-server", "-sd", folder / f"n{at}", *flags.split()]))

        def replica(name: str) -> str:
            started = server("shard", "--data", folder / name, "--partition", name[0], *nats)
            return stack.enter_context(started).url

        shards = ",".join(f"{it}={replica(f'{it}1')}+{replica(f'{it}2')}" for it in "ab")
        coordinator = stack.enter_context(server("coordinator", "--shard", shards, *nats))
        wait_until(lambda: coordinator.run("stream", "create", "s"))
        yield coordinator
