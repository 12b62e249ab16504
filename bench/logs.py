"""What it costs to search a 1GB log beside `grep -F`, and to read its tail beside a small log's."""

import argparse
import contextlib
import itertools
import random
import statistics
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.measures import in_turns
from bench.processes import BenchError, wait_until
from bench.rigs import rig
from bench.table import Row, ratio_at_most, report

Table = tuple[list[str], list[Row]]

MEGABYTE = 2**20
ROUNDS = 7
SEARCHERS = 8
RARE_LINE = b"RuntimeError: CUDA out of memory at step 777 lr 0.5\n"


def write_training_log(path: Path, megabytes: int, ending: str = "\n") -> None:
    """The file has `RARE_LINE` once, in its middle."""
    chance = random.Random(1)
    lines = (
        f"[rank{step % 8}] epoch {step // 999} step {step} loss {chance.random():.6f} lr 0.0003 "
        f"grad_norm {chance.random():.4f} tokens/s {chance.randrange(10**5)}{ending}"
        for step in range(MEGABYTE // 60)
    )
    block = "".join(lines)[: MEGABYTE - 1].encode() + ending.encode()
    with path.open("wb") as file:
        for index in range(megabytes):
            file.write(RARE_LINE + block if index == megabytes // 2 else block)


def store_log(cluster: Any, name: str, megabytes: int, ending: str = "\n") -> None:
    write_training_log(cluster.work / name, megabytes, ending)
    cluster.submit(f"cat {name}", name=name)
    wait_until(lambda: bool(cluster.show(name)["status"] == "done"), "a log to be stored", 600, 0.2)


def store_line_by_line(cluster: Any, name: str) -> None:
    """Gives a run's log a frame for each line, as a slow job's has. A real job would take minutes to write that."""
    store_log(cluster, name, 1)
    write_training_log(cluster.work / name, 1024)
    (folder,) = cluster.data.glob("logs/*")
    header, offset, position, now = struct.Struct("<qqI"), 0, 0, int(time.time() * 1000)
    with (cluster.work / name).open("rb") as file:
        while lines := file.readlines(13 * MEGABYTE):
            offsets = list(itertools.accumulate(map(len, lines), initial=offset))
            frames = b"".join([header.pack(at, now, len(line) << 8 | 1) + line for at, line in zip(offsets, lines)])
            (folder / f"{position:016}").write_bytes(frames)
            offset, position = offsets[-1], position + len(frames)


def median_times(actions: list[Callable[[], object]], rounds: int = ROUNDS) -> list[float]:
    def milliseconds(action: Callable[[], object]) -> float:
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return [statistics.median(each) for each in in_turns(actions, rounds, milliseconds)]


def output_of(cluster: Any, *argv: str) -> bytes:
    # With a timeout, Python would poll for the exit.
    return bytes(cluster.spawn(argv, text=False, env={"LC_ALL": "C"}).communicate()[0])


def beside_grep(cluster: Any, name: str, what: str, *search: str) -> Row:
    def ours() -> bytes:
        return output_of(cluster, "inspan", "logs", name, *search[:-1], "--grep", search[-1])

    # grep only counts, so that it is not timed printing a line of 512MB.
    def theirs() -> bytes:
        return output_of(cluster, "grep", "-F", "-c", *search, name)

    if ours().count(b"\n") != int(theirs()):
        raise BenchError(f"inspan and grep disagree about {search}")
    return Row(what, "ms", median_times([ours, theirs]), ratio_at_most(2), 0)


def tail_beside_small(cluster: Any) -> Row:
    def tail(name: str) -> Callable[[], object]:
        return lambda: output_of(cluster, "inspan", "logs", name, "--tail", "20")

    return Row("`--tail 20`", "ms", median_times([tail("large"), tail("small")], 41), ratio_at_most(1.2))


def read_beside_searches(cluster: Any) -> Row:
    other, stop = cluster.cli("user", "add", "other").stdout.strip(), threading.Event()

    def search() -> None:
        while not stop.is_set():
            cluster.call("POST", "runs/large/logs/lines", {"grep": "absent"})

    def read() -> float:
        return median_times([lambda: cluster.call("GET", "runs/small", token=other)], 301)[0]

    quiet = read()
    searchers = [threading.Thread(target=search) for _ in range(SEARCHERS)]
    for searcher in searchers:
        searcher.start()
    try:
        return Row("Another user reads a run", "ms", [read(), quiet], decimals=2)
    finally:
        stop.set()
        for searcher in searchers:
            searcher.join()


@contextlib.contextmanager
def started(build: Path, postgres: Any = None) -> Iterator[Any]:
    with contextlib.closing(rig("cluster").Cluster(build, config="logs: {quota: 4GB, max_size: 8GB}")) as cluster:
        if postgres:
            cluster.daemon_env["INSPAN_DATABASE"] = postgres.new_database()
        yield cluster.start()


def tables(build: Path, postgres: Any) -> Iterator[Table]:
    with started(build) as cluster:
        store_log(cluster, "large", 1024)
        store_log(cluster, "small", 1)
        rows = [
            beside_grep(cluster, "large", "A text with a rare letter", "CUDA out of memory"),
            beside_grep(cluster, "large", "A text of only common letters", "step 777 lr"),
            beside_grep(cluster, "large", "Ignoring case", "-i", "cuda out of memory"),
            beside_grep(cluster, "large", "One line in a thousand matches", "777 loss"),
        ]
        others = [(["1GB", "1MB"], [tail_beside_small(cluster)])]
        others += [([f"During {SEARCHERS} searches", "Quiet"], [read_beside_searches(cluster)])]
    with started(build) as cluster:
        store_line_by_line(cluster, "large")
        rows.append(beside_grep(cluster, "large", "A log that was written line by line", "CUDA out of memory"))
    with started(build) as cluster:
        store_log(cluster, "large", 1024, " ")
        rows.append(beside_grep(cluster, "large", "A log with one line break", "CUDA out of memory"))
    yield ["inspan", "grep -F"], rows
    yield from others
    with started(build, postgres) as cluster:
        store_log(cluster, "large", 1024)
        store_log(cluster, "small", 1)
        yield ["PostgreSQL", "grep -F"], [
            beside_grep(cluster, "large", "A text with a rare letter", "CUDA out of memory")
        ]
        yield ["PostgreSQL, 1GB", "1MB"], [tail_beside_small(cluster)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m bench.logs", description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    with rig("postgres").Postgres() as database:
        sys.exit(report(tables(parser.parse_args().binaries.resolve().parent, database)))
