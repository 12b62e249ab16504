"""Many nodes and many jobs, from a load generator on real connections."""

import contextlib
import json
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bench import pods
from bench.measures import in_turns, medians
from bench.processes import BenchError, Programs, peak_megabytes, wait_until
from bench.rigs import rig
from bench.table import Row, at_most, ratio_at_least

PLACED_JOBS, PLACED_NODES, ROUNDS = 2000, 500, 3
NODES = 10_000
JOBS = {8 * NODES: {"gpu": 1}, 2 * NODES: {"cpu": 2}}
HELD_SECONDS = 300
SUBMISSIONS_A_SECOND = 50


class Submitted(NamedTuple):
    seconds: float
    placed: float
    median_ms: float
    p99_ms: float
    slowest_ms: float


class Site:
    """A server, and nodes that are only connections."""

    def __init__(self, build: Path, cluster: Any) -> None:
        self._tools, self.cluster = build / "bench", cluster

    def add_nodes(self, count: int) -> None:
        argv = [self._tools / "inspan-bench-nodes", self.cluster.url, self.cluster.cli("node", "token").stdout.strip()]
        self.cluster.spawn([*argv, str(count)], stderr=subprocess.DEVNULL)
        wait_until(lambda: self.events("node.joined") == count, "the nodes to join", 300, pause=0.5)

    def submit(self, count: int, command: str, resources: dict[str, int], each_second: int = 0) -> Submitted:
        task = json.dumps({"commands": [command], "resources": resources})
        flags = [self.cluster.url, self.cluster.token, str(count), str(each_second), task]
        said = Programs(self.cluster.work).call(self._tools / "inspan-bench-submit", *flags)
        submitted = Submitted(*map(float, said.split()))
        if submitted.placed != count:
            raise BenchError(f"only {submitted.placed:g} of {count} jobs were placed")
        return submitted

    def _number(self, sql: str, *values: object) -> int:
        with contextlib.closing(sqlite3.connect(f"file:{self.cluster.data}/state.db?mode=ro", uri=True)) as db:
            return int(db.execute(sql, values).fetchone()[0])

    def last_event(self) -> int:
        return self._number("SELECT max(id) FROM events")

    def events(self, kind: str, after: int = 0) -> int:
        return self._number("SELECT count(*) FROM events WHERE kind = ? AND id > ?", kind, after)

    def require_all_at_work(self, jobs: int) -> None:
        nodes = Counter(node["status"] for node in self.cluster.call("GET", "cluster/state")["nodes"])
        running = self._number("SELECT count(*) FROM run_states WHERE status = 'running'")
        with contextlib.closing(sqlite3.connect(self.cluster.data / "samples.db")) as db:
            recent = "SELECT count(DISTINCT run) FROM chunks WHERE tier = 0 AND last_time > ?"
            (reporting,) = db.execute(recent, (1000 * (time.time() - 120),)).fetchone()
        if (nodes, running, reporting) != ({"running": NODES}, jobs, jobs):
            raise BenchError(f"the nodes are {dict(nodes)}; of {jobs} jobs, {running} run and {reporting} report")


@contextlib.contextmanager
def start(build: Path, nodes: int) -> Iterator[Site]:
    with contextlib.closing(rig("cluster").Cluster(build, own_agent=False)) as cluster:
        try:
            cluster.start_server()
            site = Site(build, cluster)
            site.add_nodes(nodes)
            yield site
        finally:
            cluster.server = None  # so that it is killed, and not asked to stop its jobs


def beside_kube_scheduler(build: Path) -> Iterator[Row]:
    def jobs_a_second(command: str) -> float:
        with start(build, PLACED_NODES) as site:
            return PLACED_JOBS / site.submit(PLACED_JOBS, command, {"gpu": 1}).seconds

    rivals: list[Callable[[], float]] = [
        lambda: jobs_a_second("wait --seed #"),
        lambda: jobs_a_second("python train.py --seed #"),
        lambda: pods.plain_pods_a_second(build, PLACED_NODES, PLACED_JOBS, gpus=8),
    ]
    placed, started, peer = medians(in_turns(rivals, ROUNDS, lambda measure: measure()))
    what = f"{PLACED_JOBS:,} one-GPU jobs placed on {PLACED_NODES} nodes"
    yield Row(what, "a second", [placed, peer], ratio_at_least(20), 0, headline=True)
    yield Row("Placed while they also start and report", "a second", [started, peer], None, 0)


def hold(site: Site) -> Iterator[Row]:
    before = site.last_event()
    took = site.submit(HELD_SECONDS * SUBMISSIONS_A_SECOND, "true", {"cpu": 1}, SUBMISSIONS_A_SECOND)
    memory = [peak_megabytes(site.cluster.server.pid)]
    yield Row(f"{NODES:,} nodes, {sum(JOBS):,} jobs: peak memory", "MB", memory, at_most(2048, "MB"), 0, headline=True)
    yield Row("A submission there, 99th percentile", "ms", [took.p99_ms], at_most(50, "ms"), headline=True)
    yield Row("A submission, median", "ms", [took.median_ms])
    yield Row("A submission, slowest", "ms", [took.slowest_ms])
    yield Row("Connections that broke", "nodes", [site.events("node.silent", before)], at_most(0, "nodes"), 0)


def restart(site: Site) -> Iterator[Row]:
    site.cluster.kill_server()
    before, began = site.last_event(), time.monotonic()
    site.cluster.start_server()
    site.cluster.cli("show", "1")
    yield Row("A restart there: the API serves", "s", [time.monotonic() - began], at_most(5, "s"), headline=True)
    wait_until(lambda: site.events("node.connected", before) >= NODES, "the agents to come back", 300, pause=0.5)
    back = [time.monotonic() - began]
    yield Row("A restart there: all agents are back", "s", back, at_most(120, "s"), headline=True)
    yield Row("Declared lost in the restart", "nodes", [site.events("node.lost", before)], at_most(0, "nodes"), 0)
    yield Row("Peak memory after it", "MB", [peak_megabytes(site.cluster.server.pid)], at_most(2048, "MB"), 0)


def large_cluster(build: Path) -> Iterator[Row]:
    with start(build, NODES) as site:
        for count, resources in JOBS.items():
            site.submit(count, "python train.py --seed #", resources)
        wait_until(lambda: site.events("run.running") == sum(JOBS), "the jobs to start", 300, pause=2)
        yield from hold(site)
        yield from restart(site)
        site.require_all_at_work(sum(JOBS))
