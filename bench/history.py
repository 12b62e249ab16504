"""What a long history costs."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import inspan
from bench.inspan import Inspan
from bench.measures import medians, milliseconds
from bench.processes import Programs
from bench.table import Row, at_most, ratio_at_most

LONG, SHORT = 1_000_000, 1000
# The runs that a filter matches lie where a scan would find them last. The caller's own runs and the failed ones are
# the oldest, and only the newest 50 are of today. Every tenth run is in another project.
PROJECT = "iif(n % 10 = 7, 'other', project)"
USER = "iif(n < 200, user_name, 'busy')"
STATUS = "iif(n < 150, 'failed', status)"
SUBMITTED = "iif(n > :runs - 50, submitted_at, submitted_at - 2 * 86400000 + n)"
FILTERS = (
    "-a --mine",
    "-a --user busy",
    "--status failed",
    "--status terminated",
    "--status running",
    "--since 1d",
    "--since 7d",
    "-a --all-projects",
    "--mine --status done --since 7d --all-projects",
)
COPIED = {
    "runs": f"n, {PROJECT}, name || '-' || n, {USER}, idempotency_key || n, {SUBMITTED}, spec, origin, 0, 0, words",
    "run_states": f"n, json_set(state, '$.status', {STATUS}), {STATUS}",
    "finished_runs": f"{PROJECT}, 0, iif(user_name = '', '', {USER}), {STATUS}, n, {SUBMITTED}",
    "attempts": "n, job, number, json_set(record, '$.key.run', n), n, ended_at",
    "events": "NULL, time, kind, actor, project, n, run_name || '-' || n, node, message",
}


def make(folder: Path, binaries: Path, runs: int) -> None:
    """One real run, copies of its rows, and a ledger of as many jobs in the last 30 days."""
    (folder / "server").mkdir(mode=0o700)
    (folder / "server" / "config.yml").write_text("listen: 127.0.0.1:0\n")
    with inspan.start(folder, binaries) as first:
        first.call("run", "-n", "train", "--", "true")
        first.call("project", "add", "other")
    with contextlib.closing(sqlite3.connect(folder / "server" / "state.db")) as db, db:
        db.execute("PRAGMA cache_size = -500000")
        for table, columns in COPIED.items():
            db.execute(f"CREATE TEMP TABLE own AS SELECT * FROM {table} WHERE {'id' if table == 'runs' else 'run'} = 1")
            numbers = "WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < :runs)"
            db.execute(f"{numbers} INSERT INTO {table} SELECT {columns} FROM numbers CROSS JOIN own", {"runs": runs})
            db.execute("DROP TABLE own")
        for table, key in (("runs", "id"), ("finished_runs", "run")):
            db.execute(f"UPDATE {table} SET submitted_at = submitted_at - 2 * 86400000 WHERE {key} = 1")
    Programs(folder).call(binaries.parent / "bench" / "inspan-bench-ledger", folder / "server", str(runs))
    with contextlib.closing(sqlite3.connect(folder / "server" / "ledger.db")) as db, db:
        db.execute("UPDATE progress SET ending = ?", (runs,))


def time_of(systems: Sequence[Inspan], command: str, times: int) -> list[float]:
    def call(system: Inspan) -> None:
        system.call(*command.split())

    return medians(milliseconds(systems, call, times))


def move_to_postgres(folder: Path, binaries: Path, url: str) -> None:
    Programs(folder, INSPAN_HOME=str(folder), INSPAN_DATABASE=url).call(binaries / "inspan", "server", "migrate")


def filters(systems: Sequence[Inspan], store: str) -> Iterator[Row]:
    for flags in FILTERS:
        yield Row(f"`ps {flags}`, {store}", "ms", time_of(systems, f"ps {flags}", 21), ratio_at_most(2))


def long_beside_short(systems: Sequence[Inspan]) -> Iterator[Row]:
    for command in ("ps -a", "show train-500", "usage", "usage --since 30d"):
        times = time_of(systems, command, 21)
        yield Row(f"`{command}` after {LONG:,} runs", "ms", times, ratio_at_most(2), headline=True)
    for flags in ("--by node", "--by run", "--waste"):
        command = f"usage --since 30d {flags}"
        yield Row(f"`{command}`", "ms", time_of(systems, command, 5), at_most(1000, "ms"))
