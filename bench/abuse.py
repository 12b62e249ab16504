"""What one sick node, one greedy member and many strangers cost everybody else. It needs root."""

import argparse
import asyncio
import contextlib
import itertools
import json
import multiprocessing
import socket
import statistics
import struct
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from bench.measures import medians, milliseconds
from bench.processes import BenchError, Programs, peak_megabytes, wait_until
from bench.rigs import rig
from bench.table import Row, Target, at_most, ratio_at_most, report

WAITING = {"commands": ["true"], "resources": {"gpu": 1}, "retry": True}
WIDE = WAITING | {"nodes": 10_000}
LARGE = WAITING | {"env": {f"V{number}": "" for number in range(30_000)}}
ONE_IN_SO_MANY_IS_WIDE, ONE_IN_SO_MANY_IS_LARGE = 1000, 5000
PRINTER = "while :; do yes a line of the log | head -c 1M; sleep 0.1; done"
STRANGERS_STAY_SECONDS = 10


@dataclass(frozen=True)
class Size:
    """`strangers` is their number of connections, and the rest of the abuse is in proportion."""

    strangers: int

    def of(self, at_ten_thousand: int) -> int:
        return max(at_ten_thousand * self.strangers // 10_000, 1)


class Site:
    """A server with its own agent, and a CLI that is called without polling for its exit."""

    def __init__(self, cluster: Any) -> None:
        self.cluster = cluster
        self._programs = Programs(cluster.work, **cluster.env)

    def run_true(self) -> None:
        self._programs.call(self.cluster.bin / "inspan", "run", "--", "true")


@contextlib.contextmanager
def start(binaries: Path) -> Iterator[Site]:
    with contextlib.closing(rig("cluster").Cluster(binaries.parent, cpus=64, memory="64GB")) as cluster:
        try:
            yield Site(cluster.start())
        finally:
            cluster.server = None  # It is then killed, and not asked to stop every run.


@contextlib.contextmanager
def start_lab(binaries: Path) -> Iterator[Any]:
    """Each of a lab's hosts has a /var of its own, so the lab cannot be in the benchmark's usual /var/tmp."""
    with mock.patch.object(tempfile, "tempdir", "/tmp"):
        lab = rig("lab").Lab(binaries.parent)
    with contextlib.closing(lab):
        yield lab.start()


@contextlib.contextmanager
def in_background(act: Callable[..., None], *arguments: Any) -> Iterator[None]:
    """`act` has a process of its own. Its last argument is an event, which it sets once it is in full swing."""
    in_full_swing = multiprocessing.Event()
    process = multiprocessing.Process(target=act, args=(*arguments, in_full_swing))
    process.start()
    try:
        wait_until(lambda: in_full_swing.is_set() or not process.is_alive(), f"{act.__name__} to begin", 120)
        yield
        if not process.is_alive():
            raise BenchError(f"{act.__name__} ended before the measurement did")
    finally:
        process.kill()
        process.join()


def unfinished_request() -> bytes:
    """It has a wrong token, announces 8MB and sends a little of that."""
    return bytes(rig("floods").request_head("POST /api/v1/runs", "inspan_user_wrong", 8 << 20)) + b" " * 1000


def hold_connections(port: int, count: int, in_full_swing: Any) -> None:
    """Each connection has an unfinished request. They are replaced in turn, the oldest first."""
    floods = rig("floods")
    if not floods.allow_open_files(count + 100):
        raise BenchError(f"it needs a limit of {count + 100} open files")
    first_bytes = unfinished_request()
    held = [floods.dial(port, first_bytes) for _ in range(count)]
    in_full_swing.set()
    for turn in itertools.count():
        # A reset frees the port at once.
        held[turn % count].setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        held[turn % count].close()
        held[turn % count] = floods.dial(port, first_bytes)
        if turn % 10 == 0:
            time.sleep(10 * STRANGERS_STAY_SECONDS / count)


def flood(port: int, token: str, size: Size, logs: list[str], in_full_swing: Any) -> None:
    """Fills the queue, and then goes on submitting while it also asks `why` and reads logs."""

    def request(line: str, task: object = None) -> bytes:
        body = json.dumps(task).encode() if task else b""
        return bytes(rig("floods").request_head(line, token, len(body))) + body

    async def call(requests: Iterator[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for each in requests:
            writer.write(each)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.rpartition(b"content-length: ")[2]))
            if not head.startswith((b"HTTP/1.1 200", b"HTTP/1.1 409")):
                raise BenchError(f"the flood was answered with {head.decode()}")
        writer.close()

    usual, wide, large = (request("POST /api/v1/runs", task) for task in (WAITING, WIDE, LARGE))
    submissions = (
        large if number % ONE_IN_SO_MANY_IS_LARGE == 0 else wide if number % ONE_IN_SO_MANY_IS_WIDE == 0 else usual
        for number in itertools.count(1)
    )

    async def everything() -> None:
        waiting = size.of(20_000)
        first = itertools.islice(submissions, waiting)
        await asyncio.gather(*(call(first) for _ in range(32)))
        # The waiting runs have the ids after those of the runs that print.
        last_printer = max(map(int, logs))
        whys = (request(f"GET /api/v1/runs/{last_printer + 1 + turn % waiting}/why") for turn in itertools.count())
        pages = (request(f"GET /api/v1/runs/{run}/logs?tail=1000000") for run in itertools.cycle(logs))
        in_full_swing.set()
        await asyncio.gather(*(call(each) for each in (submissions, whys, pages) for _ in range(size.of(50))))

    asyncio.run(everything())


def under_abuse(binaries: Path, size: Size, calls: int) -> tuple[list[float], float]:
    """Gives the times of `run -- true` under the abuse and before it, and the server's peak memory."""
    with start(binaries) as site:
        cluster = site.cluster

        def median_time() -> float:
            return statistics.median(milliseconds([site], Site.run_true, calls)[0])

        greedy = cluster.cli("user", "add", "greedy", "--unix-user", "nobody").stdout.strip()
        cluster.root.chmod(0o711)
        quiet = median_time()
        # The cluster finds its processes by their environment when it is cleared away.
        printing = {"commands": [PRINTER], "caller": {"environment": cluster.env, "directory": "/"}}
        logs = [str(cluster.call("POST", "runs", printing, token=greedy)["id"]) for _ in range(size.of(10))]
        for run in logs:
            cluster.until(run, "running")
        with in_background(flood, cluster.port, greedy, size, logs):
            with in_background(hold_connections, cluster.port, size.strangers):
                return [median_time(), quiet], peak_megabytes(cluster.server.pid)


def memory_for_strangers_over_tls(binaries: Path, count: int) -> float:
    """Gives what they add to the server's peak memory."""
    with start_lab(binaries) as lab, contextlib.ExitStack() as held:
        if not rig("floods").allow_open_files(count + 100):
            raise BenchError(f"it needs a limit of {count + 100} open files")
        before = peak_megabytes(lab.server.pid)
        for _ in range(count):
            held.enter_context(lab.connect()).sendall(unfinished_request())
        after = peak_megabytes(lab.server.pid)
    return after - before


def failures_beside_a_full_disk(binaries: Path, jobs: int) -> int:
    with start_lab(binaries) as lab:
        for name in ("n1", "n2"):
            lab.add_node(name)
        sick = lab.add_host("n3")
        disk = sick.mount_small_disk(lab.home / "small", 256 << 20)
        sick.data = lab.home / "small" / "n3"
        sick.join()
        rig("machine").fill_disk(disk / "filler")
        array = lab.submit("true", array=jobs)
        wait_until(lambda: lab.show(array)["finished_at"] is not None, "the array to end", 120, pause=0.5)
        return int(jobs - lab.show(array)["elements"]["done"])


def tables(
    binaries: Path, beside: Path | None = None, strangers: int = 10_000, calls: int = 50
) -> Iterator[tuple[list[str], list[Row]]]:
    sizes = [Size(strangers // 10), Size(strangers)]
    times, alone = [], []
    for size in sizes:
        both, peak = under_abuse(binaries, size, calls)
        what = f"A flood, and {size.strangers:,} strangers"
        times.append(Row(f"{what}: run `true`, median", "ms", both, ratio_at_most(3)))
        alone.append(Row(f"{what}: the server's peak memory", "MB", [peak], at_most(500, "MB"), 0))
    yield ["Under abuse", "Quiet"], times
    for size in sizes:
        added = [memory_for_strangers_over_tls(binaries, size.strangers)]
        alone.append(Row(f"{size.strangers:,} strangers over TLS: memory added", "MB", added, at_most(150, "MB"), 0))
    for size in sizes:
        failed = [failures_beside_a_full_disk(binaries, size.of(3000))]
        none = Target("none", lambda figures: figures[0] == 0)
        alone.append(Row(f"One node of three is full: of {size.of(3000):,} jobs, failed", "jobs", failed, none, 0))
    yield ["inspan"], alone
    if beside:
        with start(binaries) as ours, start(beside) as theirs:
            both = medians(milliseconds([ours, theirs], Site.run_true, 4 * calls))
        yield ["inspan", "The other programs"], [Row("Run `true`, median", "ms", both, ratio_at_most(1.1))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m bench.abuse", description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("--beside", type=Path, help="another build's bin, which `run -- true` is also timed with")
    parser.add_argument("--strangers", type=int, default=10_000, help="the larger size; the rest is in proportion")
    parser.add_argument("--calls", type=int, default=50, help="how many calls each median is of")
    given = parser.parse_args()
    other = given.beside.resolve() if given.beside else None
    sys.exit(report(tables(given.binaries.resolve(), other, given.strangers, given.calls)))
