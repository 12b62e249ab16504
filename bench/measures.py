"""What is measured. Each measure takes inspan and any peer idle, and leaves them so."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from bench.docker import Docker
from bench.inspan import Inspan
from bench.processes import BenchError, child_of, peak_megabytes, resident_megabytes, wait_until
from bench.system import SLOTS, System
from bench.table import Row, at_least, at_most, ratio_at_least, ratio_at_most

Systems = Sequence[System]
Rival = TypeVar("Rival")

TIMED_CALLS = 50
LIVE_JOBS = 20
BURST_JOBS = 500
BURSTS = 2
CONTAINERS = 20
LOG_MEGABYTES = 1024
LOGS = 3
ARRAY_ELEMENTS = 100_000
ARRAYS = 5


def in_turns(systems: Sequence[Rival], times: int, measure: Callable[[Rival], float]) -> list[list[float]]:
    """Gives each system's figures. They take turns, so that a busy moment of the machine's falls on both."""
    turns = [[measure(system) for system in systems] for _ in range(times)]
    return [list(figures) for figures in zip(*turns)]


def milliseconds(
    systems: Sequence[Rival], action: Callable[[Rival], None], times: int = TIMED_CALLS
) -> list[list[float]]:
    def timed(system: Rival) -> float:
        time.sleep(0.03)  # for the other system to finish tidying up
        began = time.perf_counter()
        action(system)
        return (time.perf_counter() - began) * 1000

    return in_turns(systems, times, timed)


def seconds_of(act: Callable[[], object]) -> float:
    began = time.perf_counter()
    act()
    return time.perf_counter() - began


def medians(figures: list[list[float]]) -> list[float]:
    return [statistics.median(series) for series in figures]


def wait_until_idle(system: System) -> None:
    wait_until(lambda: not system.unfinished(), f"the jobs of {system.name} to end")


def idle_memory(systems: Systems, when: str) -> Iterator[Row]:
    time.sleep(1)
    servers = [resident_megabytes(system.server_pid()) for system in systems]
    agents = [resident_megabytes(system.agent_pid()) for system in systems]
    yield Row(f"Idle server, {when}", "MB", servers, at_most(30, "MB"))
    yield Row(f"Idle agent, {when}", "MB", agents, at_most(30, "MB"))


def one_job(systems: Systems) -> Iterator[Row]:
    times = milliseconds(systems, lambda system: system.run("true"))
    yield Row("Run `true`, median", "ms", medians(times), ratio_at_most(0.4), headline=True)
    yield Row("Run `true`, 90th percentile", "ms", [statistics.quantiles(series, n=10)[-1] for series in times])


def listing(systems: Systems) -> Iterator[Row]:
    live = [[system.submit("sleep", "60") for _ in range(LIVE_JOBS)] for system in systems]
    time.sleep(1)
    times = milliseconds(systems, lambda system: system.list_jobs())
    for system, jobs in zip(systems, live):
        if system.unfinished() != set(jobs):
            raise BenchError(f"{system.name} does not list its {LIVE_JOBS} live jobs")
        system.cancel(jobs)
        wait_until_idle(system)
    yield Row(f"List {LIVE_JOBS} live jobs, median", "ms", medians(times), at_most(10, "ms"))


def burst(systems: Systems) -> Iterator[Row]:
    def jobs_a_second(system: System) -> float:
        began = time.perf_counter()
        jobs = {system.submit("true") for _ in range(BURST_JOBS)}
        wait_until_idle(system)
        seconds = time.perf_counter() - began
        if (count := len(jobs & system.succeeded())) != BURST_JOBS:
            raise BenchError(f"only {count} of the {BURST_JOBS} jobs of {system.name} succeeded")
        return BURST_JOBS / seconds

    rates = medians(in_turns(systems, BURSTS, jobs_a_second))
    yield Row(f"{BURST_JOBS} jobs on {SLOTS} slots", "jobs/s", rates, ratio_at_least(5), headline=True)


def end_jobs(system: System) -> None:
    if jobs := system.unfinished():
        system.cancel(list(jobs))
        wait_until_idle(system)


def container_job(inspan: Inspan, docker: Docker) -> Iterator[Row]:
    docker.run("true")  # which pulls the image
    rivals: list[Callable[[], None]] = [lambda: inspan.run_in(docker.image, "true"), lambda: docker.run("true")]
    times = milliseconds(rivals, lambda run: run(), CONTAINERS)
    yield Row("Run `true` in a container, median", "ms", medians(times), ratio_at_most(1.2))


def log_stream(inspan: Inspan) -> Iterator[Row]:
    size = LOG_MEGABYTES << 20
    rates, peaks = [], []
    for _ in range(LOGS):
        began = time.perf_counter()
        # The job stays, so that its supervisor and its client can be asked for their peaks.
        with inspan.follow("sh", "-c", f"yes {'x' * 99} | head -c {size}; sleep 60") as (client, output):
            got = 0
            while got < size and (piece := os.read(output, 1 << 20)):
                got += len(piece)
            rates.append(LOG_MEGABYTES / (time.perf_counter() - began))
            if got != size:
                raise BenchError(f"{got} bytes came of a log of {size}")
            programs = (child_of(inspan.agent_pid()), inspan.agent_pid(), inspan.server_pid(), client)
            peaks.append(sum(map(peak_megabytes, programs)))
        end_jobs(inspan)
    yield Row(f"Stream a {LOG_MEGABYTES}MB log, median", "MB/s", medians([rates]), at_least(100, "MB/s"))
    yield Row("Peak memory of its four programs", "MB", [max(peaks)], at_most(100, "MB"))


def large_array(inspan: Inspan) -> Iterator[Row]:
    times = []
    for _ in range(ARRAYS):
        began = time.perf_counter()
        run = inspan.submit_array(ARRAY_ELEMENTS, "sleep", "60")
        times.append((time.perf_counter() - began) * 1000)
        under_way = f"{SLOTS} running, 0 done of {ARRAY_ELEMENTS}"
        wait_until(lambda: inspan.reason(run).startswith(under_way), f"{run} to have {under_way}")
        end_jobs(inspan)
    yield Row(f"Accept an array of {ARRAY_ELEMENTS:,}, slowest", "ms", [max(times)], at_most(1000, "ms"))


def beside_slurm(systems: Systems) -> Iterator[Row]:
    yield from idle_memory(systems, "just started")
    yield from one_job(systems)
    yield from listing(systems)
    yield from burst(systems)
    yield from idle_memory(systems, "after all that")
