"""python3 -m bench BINARIES [TRACES] [--beside BINARIES], as root in a new network namespace.

Exits with 1 if a target is missed.
"""

import argparse
import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TypeVar

from bench import docker, history, inspan, measures, page, pods, renting, scale, scheduling, services, shares, slurm
from bench import abuse, checkpoints, headlines, healing, logs, standbys
from bench.processes import BenchError, Programs, wait_until_quiet
from bench.rigs import rig
from bench.system import System
from bench.table import Row, markdown

MOST_SECONDS = 3600

Started = TypeVar("Started", bound=System)
Table = tuple[list[str], list[Row]]  # the systems' names, and their figures


def raise_loopback() -> None:
    ip = Programs(Path("/"))
    if ip.call("ip", "link", "show", "up"):
        raise BenchError("it needs a new network namespace, which ./dev bench makes")
    ip.call("ip", "link", "set", "lo", "up")
    # Slurm resolves with AI_ADDRCONFIG, to which 127.0.0.1 alone means that there is no IPv4.
    ip.call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else os.uname().machine}, {gigabytes:.0f}GB, "
        f"Linux {os.uname().release}, load average {os.getloadavg()[0]:.1f} at the start"
    )


def new_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="inspan-bench-")))


def enter(stack: ExitStack, starting: AbstractContextManager[Started]) -> Started:
    system = stack.enter_context(starting)
    stack.callback(measures.end_jobs, system)
    return system


def table_beside_slurm(stack: ExitStack, binaries: Path) -> Table:
    ours = enter(stack, inspan.start(new_folder(stack), binaries))
    peer = enter(stack, slurm.start(new_folder(stack)))
    return [ours.name, peer.name], list(measures.beside_slurm([ours, peer]))


def table_beside_docker(stack: ExitStack, binaries: Path) -> Table:
    peer = stack.enter_context(docker.start(new_folder(stack), binaries.parent))
    ours = enter(stack, inspan.start(new_folder(stack), binaries, peer.host))
    return [ours.name, peer.name], list(measures.container_job(ours, peer))


def table_alone(stack: ExitStack, binaries: Path) -> Table:
    ours = enter(stack, inspan.start(new_folder(stack), binaries))
    return [ours.name], [*measures.log_stream(ours), *measures.large_array(ours)]


def table_of_launches(stack: ExitStack, binaries: Path) -> Table:
    folder = new_folder(stack)
    renting.add_backend(folder)
    ours = enter(stack, inspan.start(folder, binaries))
    return [ours.name], list(renting.launch_delay(ours, folder))


def table_of_history(stack: ExitStack, binaries: Path) -> Table:
    folders = {new_folder(stack): runs for runs in (history.LONG, history.SHORT)}
    for folder, runs in folders.items():
        history.make(folder, binaries, runs)
    with ExitStack() as servers:
        both = [enter(servers, inspan.start(folder, binaries)) for folder in folders]
        wait_until_quiet(both[0].server_pid())  # it checks its files as it starts
        rows = [*history.long_beside_short(both), *history.filters(both, "SQLite")]
    postgres = stack.enter_context(rig("postgres").Postgres())
    both = []
    for folder in folders:
        url = postgres.new_database()
        history.move_to_postgres(folder, binaries, url)
        postgres.sql("ANALYZE", url)  # as autovacuum soon would
        both.append(enter(stack, inspan.start(folder, binaries, INSPAN_DATABASE=url)))
    wait_until_quiet(both[0].server_pid())
    return [f"{runs:,} runs" for runs in folders.values()], [*rows, *history.filters(both, "PostgreSQL")]


def table_of_the_page(stack: ExitStack, binaries: Path) -> Table:
    folder = new_folder(stack)
    variables = shares.driver_variables(binaries.parent, folder) | {"INSPAN_TEST_GPUS": f"H100:80GB:{page.GPUS}"}
    with inspan.start(folder, binaries, "none", **variables) as first:
        long_run = first.submit("sh", "-c", "yes a line of the log | head -c 1G")
        first.call("wait", long_run)
        own = [first.run_on_gpu(["-d", "--gpu", "1"], "sleep", "600").strip() for _ in range(page.GPUS)]
    page.copy_the_node(folder / "server" / "state.db")
    ours = stack.enter_context(inspan.start(folder, binaries, "none", **variables))
    stack.callback(ours.call, "stop", "-y", *own)
    return [ours.name], list(page.load_times(ours, folder, long_run))


def tables_of_shares(_: ExitStack, binaries: Path) -> Iterator[Table]:
    yield from shares.tables(binaries)
    yield ["inspan"], list(shares.scrape(binaries.parent))


def tables_of_services(stack: ExitStack, binaries: Path) -> Iterator[Table]:
    folder = new_folder(stack)
    ours = enter(stack, inspan.start(folder, binaries))
    front = services.Front(ours, folder, binaries.parent / "tools/nginx/usr/sbin/nginx")
    stack.enter_context(services.start_peer(front))
    yield [ours.name, "nginx"], list(services.beside_nginx(front))
    yield [ours.name], list(services.rollouts(front))


def tables_of_postgres(stack: ExitStack, binaries: Path) -> Iterator[Table]:
    postgres = stack.enter_context(rig("postgres").Postgres())
    yield ["PostgreSQL", "SQLite"], list(standbys.beside_sqlite(binaries.parent, postgres))
    yield ["inspan"], list(standbys.takeovers(binaries.parent, postgres))
    yield from logs.tables(binaries.parent, postgres)


def table_beside_kubernetes(_: ExitStack, binaries: Path) -> Table:
    return ["inspan", "kube-scheduler"], list(scale.beside_kube_scheduler(binaries.parent))


def table_of_a_large_cluster(_: ExitStack, binaries: Path) -> Table:
    return ["inspan"], list(scale.large_cluster(binaries.parent))


def tables(binaries: Path, traces: Path | None, beside: Path | None) -> Iterator[Table]:
    for measure in (
        table_beside_slurm,
        table_beside_kubernetes,
        table_of_a_large_cluster,
        table_of_history,
        table_beside_docker,
        table_alone,
        table_of_launches,
        table_of_the_page,
    ):
        with ExitStack() as stack:
            table = measure(stack, binaries)
        yield table
    for several in (tables_of_services, tables_of_shares, tables_of_postgres):
        with ExitStack() as stack:
            yield from several(stack, binaries)
    yield healing.beside_slurm(binaries)
    yield checkpoints.large_checkpoint(binaries)
    yield from abuse.tables(binaries, beside)
    yield ["With shares", "Plain"], list(pods.beside_plain_pods(binaries.parent))
    yield ["100,000 waiting", "1,000 waiting"], list(scheduling.long_queue(binaries.parent))
    if traces is None:
        return
    with ExitStack() as stack:
        simulator = scheduling.Simulator(binaries.parent, traces, new_folder(stack))
        yield ["inspan", "FGD, as published"], list(scheduling.packing(simulator))
        yield ["12,130 nodes", "1,213 nodes"], list(scheduling.placement_rate(simulator))
        yield ["Philly"], list(scheduling.philly(simulator))
        yield ["inspan"], list(renting.search(simulator))
        yield ["Autoscaled", "One machine a job"], list(renting.bills(simulator))


def give_up(number: int, _: object) -> None:
    raise BenchError(f"it did not end within {MOST_SECONDS} seconds" if number == signal.SIGALRM else "interrupted")


def main(binaries: Path, traces: Path | None, beside: Path | None) -> int:
    for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, give_up)
    signal.alarm(MOST_SECONDS)
    raise_loopback()
    tempfile.tempdir = "/var/tmp"  # /tmp may be in memory, where a durable commit costs nothing
    print(describe_machine(), end="\n\n", flush=True)

    missed = False
    main_rows: list[headlines.Headline] = []
    for names, rows in tables(binaries, traces, beside):
        print(markdown(names, [row for row in rows if not row.headline]), end="\n\n", flush=True)
        main_rows += [(names, row) for row in rows if row.headline]
        missed |= any(row.missed() for row in rows)
    summary = binaries.parent / "bench" / "performance.md"
    summary.write_text(f"{headlines.table(main_rows)}\n\n![The table as a chart](performance.svg)\n")
    headlines.draw(main_rows, summary.with_suffix(".svg"))
    print(f"{headlines.table(main_rows)}\n\nThat table and its chart are in {summary.parent}")
    return 1 if missed else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m bench")
    parser.add_argument("binaries", type=Path)
    parser.add_argument("traces", type=Path, nargs="?")
    parser.add_argument("--beside", type=Path)
    try:
        sys.exit(main(**{name: path and path.resolve() for name, path in vars(parser.parse_args()).items()}))
    except BenchError as error:
        sys.exit(f"bench: {error}")
