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
COPIED = {
    "runs": "n, project, name || '-' || n, user_name, idempotency_key || n, submitted_at, spec, origin, 0, 0, words",
    "run_states": "n, state, status",
    "attempts": "n, job, number, json_set(record, '$.key.run', n), n, ended_at",
    "events": "NULL, time, kind, actor, project, n, run_name || '-' || n, node, message",
}


def make(folder: Path, binaries: Path, runs: int) -> None:
    """One real run, copies of its rows, and a ledger of as many jobs in the last 30 days."""
    (folder / "server").mkdir(mode=0o700)
    (folder / "server" / "config.yml").write_text("listen: 127.0.0.1:0\n")
    with inspan.start(folder, binaries) as first:
        first.call("run", "-n", "train", "--", "true")
    with contextlib.closing(sqlite3.connect(folder / "server" / "state.db")) as db, db:
        db.execute("PRAGMA cache_size = -500000")
        for table, columns in COPIED.items():
            db.execute(f"CREATE TEMP TABLE own AS SELECT * FROM {table} WHERE {'id' if table == 'runs' else 'run'} = 1")
            numbers = "WITH RECURSIVE numbers (n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
            db.execute(f"{numbers} INSERT INTO {table} SELECT {columns} FROM numbers CROSS JOIN own", (runs,))
            db.execute("DROP TABLE own")
    Programs(folder).call(binaries.parent / "bench" / "inspan-bench-ledger", folder / "server", str(runs))
    with contextlib.closing(sqlite3.connect(folder / "server" / "ledger.db")) as db, db:
        db.execute("UPDATE progress SET ending = ?", (runs,))


def time_of(systems: Sequence[Inspan], command: str, times: int) -> list[float]:
    def call(system: Inspan) -> None:
        system.call(*command.split())

    return medians(milliseconds(systems, call, times))


def long_beside_short(systems: Sequence[Inspan]) -> Iterator[Row]:
    for command in ("ps -a", "show train-500", "usage", "usage --since 30d"):
        times = time_of(systems, command, 21)
        yield Row(f"`{command}` after {LONG:,} runs", "ms", times, ratio_at_most(2), headline=True)
    for flags in ("--by node", "--by run", "--waste"):
        command = f"usage --since 30d {flags}"
        yield Row(f"`{command}`", "ms", time_of(systems, command, 5), at_most(1000, "ms"))
